import { describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool, unwrap } from 'nestjs-pool/core';
import { EventEmitter, once } from 'node:events';
import { PassThrough } from 'node:stream';
import { inspect } from 'node:util';
import { advance, settle, useFakeClock } from './support/clock.js';
import { take } from './support/fakes.js';

useFakeClock();

class Connection extends EventEmitter {
  #queries = 0;
  password = 'hunter2';
  readonly log: string[] = [];
  readonly output = new PassThrough({ objectMode: true });

  get queries() {
    return this.#queries;
  }

  query() {
    this.#queries++;
    return this;
  }

  stream() {
    return this.output;
  }

  async *rows() {
    for (;;) yield await take(60)();
  }

  async end() {
    await take(10)();
    this.log.push('ended');
  }
}

async function borrowHandle<T extends object = Connection>(make = () => new Connection() as T) {
  const raw = make();
  const pool = new GenericObjectPool<T>(
    {
      create: () => raw,
      destroy: () => (raw as Connection).log?.push('destroyed'),
      closeMethods: ['end' as keyof T],
    },
    { maxTotal: 1 },
    { useUsageTracking: true, removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '100ms' },
  );
  const lease = await pool.borrow({ holder: 'A' });
  return { pool, lease, handle: lease.value, raw };
}

describe('a handle', () => {
  it('works with private fields, getters, instanceof and chaining', async () => {
    const { handle, raw } = await borrowHandle();
    expect(handle.query().query() === handle).toBe(true);
    expect([handle.queries, handle instanceof Connection]).toEqual([2, true]);
    expect(handle.constructor).toBe(Connection);
    expect([unwrap(handle) === raw, unwrap(raw) === raw]).toEqual([true, true]);
  });

  it('passes on writes, and shows the keys of the object', async () => {
    const { handle, raw } = await borrowHandle(() => ({ a: 1 }) as Record<string, number>);
    handle.b = 2;
    delete handle.a;
    expect([raw, { ...handle }, 'b' in handle]).toEqual([{ b: 2 }, { b: 2 }, true]);
  });

  it.each([
    ['a frozen object', () => Object.freeze({ get: () => 1 }), (handle) => handle.get()],
    ['a Map', () => new Map([['a', 1]]), (handle) => [...handle][0][1]],
    ['a function', () => () => 1, (handle) => handle()],
  ])('stands in for %s', async (_, make, use) => {
    const { handle, lease } = await borrowHandle<object>(make);
    expect(use(handle)).toBe(1);
    await lease.release();
    expect(() => use(handle)).toThrow('has ended');
  });

  it("ends the lease on the object's own close method, and destroys after it", async () => {
    const { pool, handle, raw } = await borrowHandle();
    void handle.end();
    expect(pool.stats()).toMatchObject({ numActive: 0, numIdle: 0 });
    await advance(10);
    expect(raw.log).toEqual(['ended', 'destroyed']);
  });
});

describe('a handle whose lease has ended', () => {
  it("cannot reach the next holder's object in any way", async () => {
    const { pool, lease, handle, raw } = await borrowHandle();
    const bound = handle.query.bind(handle);
    await lease.release();
    const next = await pool.borrow();

    const uses = [
      () => handle.query(),
      bound,
      () => handle.end(),
      () => handle.queries,
      () => (handle.password = ''),
      () => unwrap(handle),
    ];
    for (const use of uses) expect(use).toThrow('Pool "default": the lease of "A" has ended');
    expect([raw.queries, next.value.password]).toEqual([0, 'hunter2']);
  });

  it('can still be awaited and logged', async () => {
    const { lease, handle } = await borrowHandle();
    await lease.release();
    expect((await Promise.resolve(handle)) === handle).toBe(true);
    expect([inspect(handle), JSON.stringify(handle)]).toEqual(['{}', '{}']);
  });
});

describe('listeners added through a handle', () => {
  it("are removed when the lease ends, and the factory's own stay", async () => {
    const { lease, handle, raw } = await borrowHandle();
    const [factorys, holders] = [jest.fn(), jest.fn()];
    raw.on('notice', factorys);
    handle.on('notice', holders).once('notice', holders).prependListener('notice', holders);
    await lease.release();
    expect(raw.listeners('notice')).toEqual([factorys]);
  });

  it('are removed from an EventTarget too', async () => {
    const { lease, handle, raw } = await borrowHandle(() => new EventTarget());
    const listener = jest.fn();
    handle.addEventListener('notice', listener, { capture: true });
    await lease.release();
    raw.dispatchEvent(new Event('notice'));
    expect(listener).not.toHaveBeenCalled();
  });

  it('are all that removeAllListeners() removes', async () => {
    const { handle, raw } = await borrowHandle();
    const factorys = jest.fn();
    raw.on('error', factorys);
    handle.on('error', jest.fn()).removeAllListeners();
    expect(raw.listeners('error')).toEqual([factorys]);
  });

  it("may be removed after the lease, without touching the next holder's", async () => {
    const { pool, lease, handle, raw } = await borrowHandle();
    const listener = jest.fn();
    handle.on('notice', listener);
    await lease.release();
    (await pool.borrow()).value.on('notice', listener);
    handle.off('notice', listener);
    expect(raw.listeners('notice')).toEqual([listener]);
  });

  it('have the object destroyed if it will not let go of them', async () => {
    const { lease, handle, raw } = await borrowHandle();
    handle.on('notice', jest.fn());
    raw.removeListener = () => {
      throw new Error('no');
    };
    await lease.release();
    expect(raw.log).toEqual(['destroyed']);
  });
});

describe('usage tracking', () => {
  it("counts a stream's chunks as use, until they stop", async () => {
    const { lease, handle, raw } = await borrowHandle();
    handle.stream().resume();
    const feed = setInterval(() => raw.output.write('row'), 60);
    await advance(500);
    expect(lease.signal.aborted).toBe(false);
    clearInterval(feed);
    await advance(150);
    expect(lease.signal.aborted).toBe(true);
  });

  it("counts an async iterator's values as use", async () => {
    const { lease, handle } = await borrowHandle();
    void (async () => {
      for await (const _ of handle.rows());
    })();
    await advance(500);
    expect(lease.signal.aborted).toBe(false);
  });

  it('never sets a stream flowing, which would lose its chunks', async () => {
    const { handle, raw } = await borrowHandle();
    const stream = handle.stream();
    raw.output.write('first');
    await once(stream, 'readable');
    await settle();
    expect(stream.read()).toBe('first');
  });

  it('watches once, for the current lease, a stream that is handed out again and again', async () => {
    const { pool, lease, raw } = await borrowHandle();
    await lease.release();
    for (let uses = 0; uses < 20; uses++) await pool.use((handle) => void handle.stream());
    const current = await pool.borrow();
    current.value.stream();
    current.value.stream().resume();
    const touches = jest.spyOn(Object.getPrototypeOf(current), 'touch');
    raw.output.write('row');
    await settle();
    expect(touches.mock.contexts.map((touched) => touched === current)).toEqual([true]);
    touches.mockRestore();
  });
});
