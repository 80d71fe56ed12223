import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, describe, expect, it } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { workerFactory } from 'nestjs-pool/worker';
import { until } from '../support/until.js';

const tasks = new URL('./fixtures/tasks.mjs', import.meta.url);
const scratch = mkdtempSync(join(tmpdir(), 'nestjs-pool #worker '));
const pools: GenericObjectPool<any>[] = [];

function poolOf(factory: any = workerFactory(tasks), config = {}, abandoned?) {
  const pool = new GenericObjectPool<any>(factory, { maxTotal: 1, ...config }, abandoned);
  pools.push(pool);
  return pool;
}

function moduleOf(name, source) {
  writeFileSync(join(scratch, name), source);
  return join(scratch, name);
}

const sharedInt = () => new Int32Array(new SharedArrayBuffer(4));
function open(gate) {
  Atomics.store(gate, 0, 1);
  Atomics.notify(gate, 0);
}

afterEach(() => Promise.all(pools.splice(0).map((pool) => pool.close({ timeoutMillis: 0 }))));
afterAll(() => rmSync(scratch, { recursive: true }));

describe('a pooled worker', () => {
  it("has the module's functions as async methods, and nothing else", async () => {
    await poolOf().use(async (worker) => {
      expect(await Promise.all([worker.add(1, 2), worker.echo('x')])).toEqual([3, 'x']);
      expect(await worker.echo(undefined)).toBeUndefined();
      expect(await worker.id()).toBeGreaterThan(0);
      expect(worker.notAFunction).toBeUndefined();
    });
  });

  it('loads a CommonJS module whose names are only known at run time', async () => {
    const pool = poolOf(workerFactory(new URL('./fixtures/tasks.cjs', import.meta.url)));
    expect(await pool.use((worker) => worker.quadruple(3))).toBe(12);
  });

  it.each([
    ['a file: URL as text', tasks.href],
    ['an absolute path', fileURLToPath(tasks)],
    ['a relative path', relative(process.cwd(), fileURLToPath(tasks))],
    ['a padded path', ` ${fileURLToPath(tasks)}\n`],
    ['a path with odd characters', moduleOf('"%20`.mjs', 'export const add = (a, b) => a + b;')],
  ])('finds its module from %s', async (_, module) => {
    expect(await poolOf(workerFactory(module)).use((worker) => worker.add(1, 1))).toBe(2);
  });

  it('is given the Worker options', async () => {
    const pool = poolOf(workerFactory(tasks, { workerData: 'settings' }));
    expect(await pool.use((worker) => worker.data())).toBe('settings');
  });

  it('defaults to one thread for each core', () => {
    const pool = new GenericObjectPool(workerFactory(tasks));
    expect(pool.config.maxTotal).toBe(availableParallelism());
  });

  it("passes on a function's error whole, and stays in use", async () => {
    const pool = poolOf();
    const error: any = await pool.use((worker) => worker.fail()).catch((thrown) => thrown);

    expect(error).toMatchObject({ name: 'QuotaError', message: 'too big', code: 'E_QUOTA' });
    expect(error.cause.message).toBe('root');
    expect(error.stack).toContain('tasks.mjs');
    expect(error.stack).not.toContain('data:');
    await expect(pool.use((worker) => worker.reject('plain'))).rejects.toBe('plain');
    await expect(pool.use((worker) => worker.reject(undefined))).rejects.toBeUndefined();
    expect(pool.stats().createdCount).toBe(1);
  });

  it('passes on the errors inside an error whole, even in a circle', async () => {
    const error: any = await poolOf()
      .use((worker) => worker.failDeeply())
      .catch((thrown) => thrown);

    expect([error.code, error.cause.code, error.original.code]).toEqual([
      'E_OUTER',
      'E_INNER',
      'E_ORIGINAL',
    ]);
    expect(error.cause.cause.name).toBe('AggregateError');
    expect(error.cause.cause.errors).toMatchObject([{ code: 'ECONNREFUSED' }, 'plain']);
  });

  it('takes a heap limit as an environment variable spells it', async () => {
    const resourceLimits: any = { maxOldGenerationSizeMb: '48' };
    const pool = poolOf(workerFactory(tasks, { resourceLimits }));
    expect(await pool.use((worker) => worker.heapLimit())).toBe(48);
  });

  it.each([
    [{ maxTotal: 4 }, 'It belongs in config'],
    [{ workerdata: 1 }, 'Did you mean workerData?'],
    [{ resourceLimits: { maxOldGenerationSizeMb: '1GB' } }, 'a number of megabytes'],
  ])('refuses the options %j', (options: any, advice) => {
    expect(() => workerFactory(tasks, options)).toThrow(advice);
  });

  it('passes on an error whose name is read-only', async () => {
    await expect(poolOf().use((worker) => worker.abort())).rejects.toMatchObject({
      name: 'AbortError',
      message: expect.stringContaining('aborted'),
    });
  });

  it('rejects an argument or a result that cannot be cloned, and stays in use', async () => {
    const pool = poolOf();
    const refusal = { name: 'DataCloneError', message: expect.stringContaining('cloned') };

    await expect(pool.use((worker) => worker.echo(() => {}))).rejects.toMatchObject(refusal);
    await expect(pool.use((worker) => worker.uncloneable())).rejects.toMatchObject(refusal);
    expect(pool.stats()).toMatchObject({ createdCount: 1, numIdle: 1 });
  });

  it('ignores messages that the module posts itself', async () => {
    expect(await poolOf().use((worker) => worker.chatter())).toBe('done');
  });

  it('is not lent again until a call left running has finished', async () => {
    const pool = poolOf(undefined, { testOnBorrow: true });
    const gate = sharedInt();
    const lease = await pool.borrow();
    const call = lease.value.hold(gate);
    void lease.release();
    const next = pool.use((worker) => worker.id());

    await until(() => expect(pool.stats()).toMatchObject({ numWaiters: 1, numIdle: 0 }));
    open(gate);
    expect(await next).toBe(await call);
  });
});

describe('a worker that cannot start', () => {
  it.each([undefined, '', ' '])('refuses the module %j at once', (module) => {
    expect(() => workerFactory(module as string)).toThrow('needs the path');
  });

  it.each([
    ['is missing', join(scratch, 'missing.mjs'), 'Cannot find module'],
    ['throws', moduleOf('throws.mjs', 'throw new Error("bad start");'), 'bad start'],
    ['exits', moduleOf('exits.mjs', 'process.exit(3);'), 'exited with code 3'],
    ['has no function', moduleOf('empty.mjs', 'export const a = 1;'), 'exports no function'],
    ['exports then', moduleOf('then.cjs', 'exports["th" + "en"] = () => {};'), 'Rename it'],
  ])('says so when its module %s', async (_, module, message) => {
    await expect(poolOf(workerFactory(module)).borrow()).rejects.toMatchObject({
      code: 'POOL_CREATE_FAILED',
      message: expect.not.stringContaining('data:text'),
      cause: { message: expect.stringContaining(message) },
    });
  });

  it('is terminated when its create is aborted', async () => {
    const counter = sharedInt();
    const module = moduleOf(
      'spins.mjs',
      'import { workerData } from "node:worker_threads"; for (;;) Atomics.add(workerData, 0, 1);',
    );
    const controller = new AbortController();
    const factory = workerFactory(module, { workerData: counter });
    const creating = factory.create({ signal: controller.signal, invalidate() {} });

    await until(() => expect(Atomics.load(counter, 0)).not.toBe(0));
    controller.abort('too slow');
    await expect(creating).rejects.toBe('too slow');
    Atomics.store(counter, 0, 0);
    await poolOf().use((worker) => worker.id());
    expect(Atomics.load(counter, 0)).toBe(0);
  });
});

describe.each(['throws', 'rejects'])('work that is left in a thread, and %s later,', (how) => {
  it("does not fail the next borrower's calls, and retires the thread after them", async () => {
    const [pool, gate, errors] = [poolOf(), sharedInt(), [] as any[]];
    pool.on('factoryError', ({ error }) => errors.push(error));
    await pool.use((worker) => worker.failLater(gate, how));

    const id = await pool.use(async (worker) => (await worker.setOff(gate), worker.id()));
    expect(await pool.use((worker) => worker.id())).not.toBe(id);
    expect(errors).toMatchObject([{ cause: { message: 'left behind' } }]);
  });

  it('fails the borrower that left it', async () => {
    const gate = sharedInt();
    const work = poolOf().use(async (worker) => {
      await worker.failLater(gate, how);
      await worker.setOff(gate);
    });
    await expect(work).rejects.toMatchObject({ cause: { message: 'left behind' } });
  });

  it('has an idle thread destroyed', async () => {
    const [pool, gate] = [poolOf(), sharedInt()];
    await pool.use((worker) => worker.failLater(gate, how));
    open(gate);
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 1 }));
  });
});

describe('a worker that dies', () => {
  it('rejects a call whose own callback throws, on a thread that others have used', async () => {
    const pool = poolOf();
    await pool.use((worker) => worker.id());
    await expect(pool.use((worker) => worker.throwInCallback())).rejects.toThrow('in a callback');
  });

  it('rejects its call and is replaced', async () => {
    const pool = poolOf();
    const first = await pool.use((worker) => worker.id());

    await expect(pool.use((worker) => worker.exit(7))).rejects.toThrow('exited with code 7');
    expect(await pool.use((worker) => worker.id())).not.toBe(first);
  });

  it('reports a stray exception after its reply, and is replaced up to minIdle', async () => {
    const pool = poolOf(undefined, { minIdle: 1, timeBetweenEvictionRunsMillis: 20 });

    expect(await pool.use((worker) => worker.crashAfterReply())).toBe('replied');
    await until(() =>
      expect(pool.stats()).toMatchObject({ createdCount: 2, destroyedCount: 1, numIdle: 1 }),
    );
  });

  it('runs out of memory without harm to the process', async () => {
    const pool = poolOf(workerFactory(tasks, { resourceLimits: { maxOldGenerationSizeMb: 16 } }));

    await expect(pool.use((worker) => worker.fillHeap())).rejects.toMatchObject({
      cause: { code: 'ERR_WORKER_OUT_OF_MEMORY' },
    });
    expect(await pool.use((worker) => worker.add(1, 1))).toBe(2);
  });

  it('is terminated when reclaimed in an endless loop', async () => {
    const pool = poolOf();
    const counter = sharedInt();
    const worker = (await pool.borrow()).value;
    const call = worker.spin(counter);
    await until(() => expect(Atomics.load(counter, 0)).not.toBe(0));

    pool.setAbandonedConfig({ removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '20ms' });
    await expect(call).rejects.toThrow('terminated (abandoned)');
    await expect(worker.add(1, 1)).rejects.toThrow('terminated (abandoned)');
    pool.setAbandonedConfig(null);

    const next = await pool.borrow();
    Atomics.store(counter, 0, 0);
    expect(await next.value.add(1, 1)).toBe(2);
    expect(Atomics.load(counter, 0)).toBe(0);
    await next.release();
  });

  it('is terminated when a call left running outlives the time limit for hooks', async () => {
    const pool = poolOf(undefined, { hookTimeoutMillis: 50 });
    const lease = await pool.borrow();
    const call = lease.value.spin(sharedInt());
    void lease.release();

    await expect(call).rejects.toThrow('terminated (invalid)');
    expect(await pool.use((worker) => worker.add(1, 1))).toBe(2);
  });
});

describe("a worker pool in the shape of Tomcat's", () => {
  it('grows before it queues, and rejects past the queue limit', async () => {
    const pool = poolOf(undefined, { maxTotal: 3, minIdle: 1, maxWaiters: 2 });
    await pool.preparePool();
    const gate = sharedInt();
    const submit = () => pool.use((worker) => worker.hold(gate));
    const running: Promise<unknown>[] = [];

    for (const numActive of [1, 2, 3]) {
      running.push(submit());
      await until(() => expect(pool.stats()).toMatchObject({ numActive, numWaiters: 0 }));
    }
    running.push(submit(), submit());
    await expect(submit()).rejects.toMatchObject({ code: 'POOL_QUEUE_FULL' });
    expect(pool.stats()).toMatchObject({ createdCount: 3, numWaiters: 2 });

    open(gate);
    expect(new Set(await Promise.all(running)).size).toBe(3);
  });

  it('trims the surplus at once, and the rest down to the floor after the idle time', async () => {
    const pool = poolOf(undefined, {
      maxTotal: 4,
      minIdle: 1,
      maxIdle: 3,
      softMinEvictableIdleTimeMillis: 50,
      timeBetweenEvictionRunsMillis: -1,
    });
    const leases = await Promise.all([1, 2, 3, 4].map(() => pool.borrow()));

    for (const lease of leases) await lease.release();
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 3, destroyedCount: 1 }));
    expect(pool.stats().destroyedByEvictorCount).toBe(0);

    await until(async () => {
      await pool.evict();
      expect(pool.stats()).toMatchObject({ numIdle: 1, destroyedByEvictorCount: 2 });
    });
    await pool.evict();
    expect(pool.stats()).toMatchObject({ numIdle: 1, createdCount: 4 });
  });
});
