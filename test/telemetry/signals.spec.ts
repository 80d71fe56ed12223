import { beforeEach, expect, it, jest } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { postgresFactory } from 'nestjs-pool/postgres';
import { Cancellation } from '../../lib/context/cancellation.js';
import { instrumented, poolOf, series } from './sdk.js';

const create = () => ({});
beforeEach(() => void jest.useFakeTimers());

it('counts refusals by code, from zero, apart from timeouts', async () => {
  const pool = new GenericObjectPool({ create }, { maxTotal: 1, maxWaiters: 1 });
  await pool.borrow();
  const waiter = pool.borrow({ maxWaitMillis: 100 }).catch(({ code }) => code);
  const refuse = () => expect(pool.borrow()).rejects.toMatchObject({ code: 'POOL_QUEUE_FULL' });
  await refuse();
  await instrumented(pool);
  await refuse();
  await jest.advanceTimersByTimeAsync(100);

  expect(await waiter).toBe('POOL_TIMEOUT');
  const all = await series();
  expect(all).toMatchObject({
    'nestjs_pool.object.rejections default POOL_QUEUE_FULL': 2,
    'nestjs_pool.object.rejections default POOL_OVERLOADED': 0,
    'nestjs_pool.object.timeouts default': 1,
  });
  expect(Object.keys(all).join()).not.toContain('POOL_TIMEOUT');
});

it('shows borrowers that are stuck, whom no histogram has seen yet', async () => {
  const pool = await poolOf({ maxTotal: 1 });
  await pool.borrow();
  await jest.advanceTimersByTimeAsync(3000);
  pool.borrow().catch(() => {});
  await jest.advanceTimersByTimeAsync(2000);

  expect(await series()).toMatchObject({
    'nestjs_pool.oldest_lease.age a': 5,
    'nestjs_pool.oldest_waiter.age a': 2,
  });
});

it('gives recent percentiles in seconds and the recent peak, and forgets them', async () => {
  const pool = await poolOf({ maxTotal: 2 });
  const hold = () => pool.use(() => new Promise((resolve) => setTimeout(resolve, 1000)));
  const used = Promise.all([hold(), hold(), hold()]);
  await jest.advanceTimersByTimeAsync(2000);
  await used;

  expect(await series()).toMatchObject({
    'nestjs_pool.recent.wait_time a p50': 0,
    'nestjs_pool.recent.wait_time a p99': expect.closeTo(1, 0.8),
    'nestjs_pool.recent.use_time a p50': expect.closeTo(1, 0.8),
    'nestjs_pool.recent.peak a': 2,
  });
  await jest.advanceTimersByTimeAsync(61_000);
  expect(await series()).toMatchObject({
    'nestjs_pool.recent.wait_time a p99': 0,
    'nestjs_pool.recent.peak a': 0,
  });
});

it('takes the worst age, not the sum, of pools that share a name', async () => {
  for (const pool of [await poolOf(), await poolOf()]) {
    await pool.borrow();
    await jest.advanceTimersByTimeAsync(1000);
  }

  expect(await series()).toMatchObject({ 'nestjs_pool.oldest_lease.age a': 2 });
});

it('follows a pause', async () => {
  const pool = await poolOf();
  const paused = async () => (await series())['nestjs_pool.paused a'];

  pool.pause();
  expect(await paused()).toBe(1);
  pool.resume();
  expect(await paused()).toBe(0);
});

it('follows a limit that is changed, lifted and set again', async () => {
  const pool = await poolOf({ maxTotal: 2 });
  const seen: number[][] = [];

  for (const maxTotal of [5, -1, 3]) {
    pool.reconfigure({ maxTotal });
    const all = await series();
    seen.push([all['nestjs_pool.object.limit a'], all['nestjs_pool.object.idle.max a']]);
  }

  expect(seen).toEqual([
    [5, 5],
    [-1, -1],
    [3, 3],
  ]);
});

it("reports a budget's permits and whether it is reachable", async () => {
  const status = { name: 'vendor', maxTotal: 5, held: 2, total: 4, reachable: true, members: [] };
  const member = { usageChanged() {}, async refresh() {}, async leave() {}, status: () => status };
  const context = { name: 'b', budget: { join: () => member } };
  await instrumented(new GenericObjectPool({ create }, {}, null, context));
  await poolOf();

  const ofBudgets = async () =>
    Object.fromEntries(Object.entries(await series()).filter(([name]) => name.includes('budget')));
  expect(await ofBudgets()).toEqual({
    'nestjs_pool.budget.held b vendor': 2,
    'nestjs_pool.budget.fleet b vendor': 4,
    'nestjs_pool.budget.limit b vendor': 5,
    'nestjs_pool.budget.reachable b vendor': 1,
  });
  status.reachable = false;
  expect(await ofBudgets()).toMatchObject({ 'nestjs_pool.budget.reachable b vendor': 0 });
});

it('counts cancelled calls by cause, from zero, and each call once', async () => {
  const pool = new GenericObjectPool<any>(postgresFactory('postgres://127.0.0.1:1/unused'));
  await instrumented(pool);
  const call = new Cancellation(undefined);
  const callee = new Cancellation(call);
  call.cancel({ cause: 'client', holder: 'GET /reports' });
  for (const each of [call, call, callee]) each.errorFor(pool);

  expect(await series()).toMatchObject({
    'nestjs_pool.call.cancellations default client': 1,
    'nestjs_pool.call.cancellations default timeout': 0,
  });
});
