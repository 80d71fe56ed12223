// Some clients ask for a 5 s query and leave after 100 ms, while others ask for a fast one.
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { quantile } from '../measure.js';

const CONTENDERS = ['pg.Pool', 'createPgPool()', '@Cancellable()'];
const SECONDS = 10;
const SLOW = { path: '/slow', perSecond: 20, patienceMillis: 100 };
const FAST = { path: '/fast', perSecond: 100, patienceMillis: 250 };

const url = process.env.DATABASE_URL;
if (!url) throw new Error('Set DATABASE_URL to the URL of a PostgreSQL server.');
const admin = new pg.Client(url);
await admin.connect();

/** How long the answer took, or nothing if the client left first. */
function ask(address: string, patienceMillis: number): Promise<number | undefined> {
  const startedAt = performance.now();
  return new Promise((resolve) => {
    const options = { agent: false, signal: AbortSignal.timeout(patienceMillis) };
    http
      .get(address, options, (response) => {
        response.resume();
        resolve(response.statusCode === 200 ? performance.now() - startedAt : undefined);
      })
      .on('error', () => resolve(undefined));
  });
}

/** Requests arrive at their rate, however the earlier ones fare. */
function send(origin: string, { path, perSecond, patienceMillis }: typeof FAST, seconds: number) {
  return Promise.all(
    Array.from({ length: perSecond * seconds }, async (_, index) => {
      await sleep((index * 1000) / perSecond);
      return ask(origin + path, patienceMillis);
    }),
  );
}

async function measure(contender: string) {
  const tag = `benchmark-${randomUUID()}`;
  const app = fork(new URL('./app.js', import.meta.url), [contender, tag]);
  app.on('exit', (code) => code && app.emit('error', new Error(`${contender} failed.`)));
  const [origin] = (await once(app, 'message')) as [string];
  await send(origin, FAST, 1);
  const [fast] = await Promise.all([send(origin, FAST, SECONDS), send(origin, SLOW, SECONDS)]);

  await sleep(1000);
  const running = "FROM pg_stat_activity WHERE application_name = $1 AND state = 'active'";
  const { rowCount: stillRunning } = await admin.query(`SELECT ${running}`, [tag]);
  app.disconnect();
  await once(app, 'exit');
  await admin.query(`SELECT pg_terminate_backend(pid) ${running}`, [tag]);

  const served = fast.filter((millis) => millis !== undefined);
  return {
    contender,
    [`fast, served in ${FAST.patienceMillis} ms`]: `${((100 * served.length) / fast.length).toFixed(1)}%`,
    'their p99, ms': Math.round(quantile(served, 0.99)),
    'running 1 s later': stillRunning,
  };
}

const rows = [];
for (const contender of CONTENDERS) rows.push(await measure(contender));
console.table(rows);
await admin.end();
