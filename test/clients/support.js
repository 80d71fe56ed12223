import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { PoolModule, PoolService } from '../../dist/esm/index.js';

export const RECLAIM = { removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '300ms' };
export const EVICT = { minEvictableIdleTimeMillis: 50 };

export async function until(condition, what = String(condition)) {
  for (const deadline = Date.now() + 15_000; !condition(); await sleep(10))
    assert.ok(Date.now() < deadline, `Still waiting for ${what}`);
}

/** An app with one pool, which closes with the test. */
export async function startPool(t, factory, { config, abandoned } = {}) {
  const pools = [{ factory, config: { maxTotal: 1, ...config }, abandoned }];
  const app = await NestFactory.createApplicationContext(PoolModule.forRoot({ pools }), {
    logger: false,
    abortOnError: false,
  });
  t.after(() => app.close());
  const service = app.get(PoolService);
  return { pool: service.get(), run: (work) => service.run('default', work) };
}

/** Counts the connections to a server, as the server sees them. */
export async function startRelay(t, port, host = '127.0.0.1') {
  const open = new Set();
  const relay = { open, made: 0, cut: () => open.forEach((socket) => socket.destroy()) };
  const server = net.createServer((front) => {
    const back = net.connect(Number(port), host);
    relay.made++;
    open.add(front);
    const drop = () => (open.delete(front), front.destroy(), back.destroy());
    for (const socket of [front, back]) socket.on('error', drop).on('close', drop);
    front.pipe(back).pipe(front);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  t.after(() => void server.close());
  return Object.assign(relay, { port: server.address().port });
}

/** The codes of the process warnings that are raised during a test. */
export function warningsDuring(t) {
  const codes = [];
  t.mock.method(process, 'emitWarning', (_text, options) => {
    if (options?.code?.startsWith('POOL_')) codes.push(options.code);
  });
  return codes;
}

/** Loads the factory of that name from the manual, so that what is tested is what people copy. */
export async function recipe(name) {
  const page = await readFile(new URL('../../docs/recipes.md', import.meta.url), 'utf8');
  const code = [...page.matchAll(/```js\n([^]*?)```/g)]
    .map((match) => match[1])
    .find((block) => new RegExp(`export \\w+ ${name}\\b`).test(block));
  const file = new URL(`dist/${name}.js`, import.meta.url);
  await mkdir(new URL('.', file), { recursive: true });
  await writeFile(file, code);
  return (await import(file))[name];
}
