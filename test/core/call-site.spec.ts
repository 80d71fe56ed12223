import { expect, it } from '@jest/globals';
import { CallSite } from '../../lib/core/utils/call-site.js';

const ownFile = new URL('../../lib/core/generic-object-pool.ts', import.meta.url).pathname;
const APP = '    at async OrdersService.place (/srv/dist/orders.service.js:20:5)';
const ORM = '    at QueryRunner.connect (/srv/node_modules/typeorm/driver/runner.js:7:3)';
const PLUMBING = [
  '    at Pool.borrow (file:///srv/node_modules/nestjs-pool/dist/esm/core/pool.js:1:1)',
  `    at GenericObjectPool.use (${ownFile}:1:1)`,
  '    at C:\\srv\\node_modules\\@nestjs\\core\\router\\router-proxy.js:9:17',
  '    at new Promise (<anonymous>)',
  '    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)',
];

const stackOf = (...frames: string[]) =>
  Object.assign(new CallSite(), { trace: { stack: ['Error', ...frames].join('\n') } }).stack;

it("a stack has only the app's frames, past those of an ORM and of a linked copy of this package", () => {
  expect(stackOf(...PLUMBING, ORM, APP)).toBe(APP);
});

it("a stack without the app's frames has those of the package that borrowed", () => {
  expect(stackOf(...PLUMBING, ORM)).toBe(ORM);
});

it("a route's stack is empty", () => {
  expect(stackOf(...PLUMBING)).toBe('');
});

it("a stack reaches the app's frame from deep inside other calls", () => {
  const nest = (depth: number): CallSite => (depth > 0 ? nest(depth - 1) : new CallSite());
  const placeOrder = () => nest(35);

  expect(placeOrder().stack).toContain('at placeOrder');
});
