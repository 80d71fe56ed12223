// One instance of an app, in a process of its own. Its argument is JSON: see Fleet.start().
import { once } from 'node:events';
import { createRequire } from 'node:module';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const { lib, name, port, url, budget, config, keys, nest, clockOffset, createMillis, ...rest } =
  JSON.parse(process.argv[2]);
let { creates } = rest;

if (clockOffset) {
  const { now } = Date;
  globalThis.Date = class extends Date {
    static now = () => now() + clockOffset;
    constructor(...args) {
      super(...(args.length > 0 ? args : [Date.now()]));
    }
  };
}

const require = createRequire(`${lib}/`);
const { GenericKeyedObjectPool, GenericObjectPool } = require('./core/index.js');
const { redisBudget } = require('./drivers/redis/index.js');

const say = (socket, verb) =>
  new Promise((resolve, reject) => {
    const closed = () => reject(new Error('The session was closed.'));
    socket.once('close', closed).once('data', () => resolve(socket.off('close', closed)));
    socket.write(`${verb} ${name}`);
  });

const factory = {
  async create({ signal }) {
    if (creates === 'hang') await once(signal, 'abort');
    if (creates !== undefined) throw new Error('The vendor refused.');
    const socket = net.connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
    await say(socket, 'hello');
    if (createMillis) await sleep(createMillis);
    return socket;
  },
  destroy: (socket) => socket.closed || once(socket.end(), 'close'),
};

async function open() {
  const options = { name: 'vendor', budget: redisBudget(url, budget) };
  if (!nest) {
    const Pool = keys ? GenericKeyedObjectPool : GenericObjectPool;
    const pool = new Pool(factory, config, undefined, options);
    if (!keys) await pool.preparePool();
    return { pool, close: () => pool.close() };
  }
  const { NestFactory } = require('@nestjs/core');
  const { PoolModule, PoolService } = require('./index.js');
  const module = PoolModule.forRoot({ pools: [{ ...options, factory, config }] });
  const app = await NestFactory.createApplicationContext(module, { logger: ['warn', 'error'] });
  return { pool: app.get(PoolService).get('vendor'), close: () => app.close() };
}

const { pool, close } = await open();
const failures = [];
const leases = [];
let served = 0;
let turn = 0;
let borrowers = [];

async function borrowUntilStopped(state, pauseMillis) {
  const job = (socket) => say(socket, 'job');
  while (!state.stopped) {
    try {
      await (keys ? pool.use(`key ${Math.floor(turn++ / 20) % keys}`, job) : pool.use(job));
      served++;
      if (pauseMillis) await sleep(pauseMillis);
    } catch (error) {
      failures.push(error.code ?? error.message);
      await sleep(20);
    }
  }
}

const commands = {
  /** Replaces the borrowers with `count` new ones, once the old ones have finished. */
  async load(count, pauseMillis) {
    for (const { state } of borrowers) state.stopped = true;
    await Promise.all(borrowers.map(({ done }) => done));
    borrowers = Array.from({ length: count }, () => {
      const state = { stopped: false };
      return { state, done: borrowUntilStopped(state, pauseMillis) };
    });
  },
  async hold(count, options) {
    leases.push(...(await Promise.all(Array.from({ length: count }, () => pool.borrow(options)))));
  },
  release: () => Promise.all(leases.splice(0).map((lease) => lease.release())),
  invalidate: () => leases.pop().invalidate(),
  mendCreates: () => void (creates = undefined),
  report: () => ({
    ...pool.stats(),
    served,
    failures,
    revoked: leases.filter(({ signal }) => signal.aborted).length,
  }),
  async close() {
    await commands.load(0);
    await close();
    return commands.report();
  },
};

process.on('message', async ({ id, command, args }) => {
  try {
    process.send({ id, result: await commands[command](...args) });
  } catch ({ code, message }) {
    process.send({ id, error: { code, message } });
  }
});
process.send('ready');
