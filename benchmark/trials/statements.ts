import { existsSync, readFileSync } from 'node:fs';
import pg from 'pg';
import { rateOf, type Round } from '../measure.js';

const ROWS = 5000;

type Workloads = Record<string, (id: number) => PromiseLike<unknown>>;

/** In microseconds. It can be read only of a server on this machine, on Linux. */
function cpuOf(pids: number[]): number {
  const files = pids.map((pid) => `/proc/${pid}/schedstat`).filter(existsSync);
  return files.reduce((sum, file) => sum + parseInt(readFileSync(file, 'utf8')) / 1000, 0);
}

/** A workload of a file in `orms/`, on 10 connections. */
export default async function (
  pool: string,
  library: string,
  work: string,
  callers: number,
): Promise<Round> {
  const name = `bench_${process.pid}`;
  const url = new URL(process.env.DATABASE_URL!);
  url.searchParams.set('application_name', name);
  const { default: setUp } = await import(`../../orms/${library}.mjs`);
  const call = ((await setUp(pool, url.href)) as Workloads)[work]!;

  const observer = new pg.Client(process.env.DATABASE_URL);
  await observer.connect();
  const sessions = 'SELECT pid FROM pg_stat_activity WHERE application_name = $1';

  let calls = 0;
  const round = rateOf(callers, async (more) => {
    while (more()) await call(1 + ((calls++ * 7919) % ROWS));
  });
  return async (millis) => {
    const pids = (await observer.query(sessions, [name])).rows.map(({ pid }) => pid as number);
    const before = { calls, own: process.cpuUsage(), server: cpuOf(pids) };
    const figures = await round(millis);
    const { user, system } = process.cpuUsage(before.own);
    const count = calls - before.calls;
    const serverCpu = (cpuOf(pids) - before.server) / count;
    return { ...figures, cpu: (user + system) / count, serverCpu };
  };
}
