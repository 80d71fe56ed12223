import { describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool, unwrap } from 'nestjs-pool/core';
import { EventEmitter, once } from 'node:events';
import { PassThrough } from 'node:stream';
import { inspect } from 'node:util';
import { advance, settle, useFakeClock } from './support/clock.js';
import { heapUsed, take } from './support/fakes.js';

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

  it("gives the same method for each read, with the method's own properties", async () => {
    class Query {}
    const send = Object.assign((_text, _values) => {}, { limit: 3 });
    const { handle } = await borrowHandle(() => ({ send, Query }));
    expect([handle.send === handle.send, handle.send.length, handle.send.limit]).toEqual([
      true,
      2,
      3,
    ]);
    expect(new handle.Query()).toBeInstanceOf(Query);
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
      () => handle.queries,
      () => (handle.password = ''),
      () => unwrap(handle),
    ];
    for (const use of uses) expect(use).toThrow('Pool "default": the lease of "A" has ended');
    await expect(handle.end()).rejects.toThrow('the lease of "A" has ended');
    expect([raw.queries, raw.log, next.value.password]).toEqual([0, [], 'hunter2']);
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

  it('can be removed by their holder, whichever way they were added', async () => {
    const { handle, raw } = await borrowHandle();
    const listener = jest.fn();
    handle.on('a', listener).once('b', listener);
    expect(handle.listeners('a')).toEqual([listener]);
    handle.off('a', listener).removeListener('b', listener);
    expect(raw.eventNames()).toEqual([]);
  });

  it('are added to an EventTarget only once, as its own would be', async () => {
    const { handle } = await borrowHandle(() => new EventTarget());
    const listener = jest.fn();
    handle.addEventListener('notice', listener);
    handle.addEventListener('notice', listener);
    handle.dispatchEvent(new Event('notice'));
    handle.removeEventListener('notice', listener);
    handle.dispatchEvent(new Event('notice'));
    expect(listener).toHaveBeenCalledTimes(1);
  });

  it.each([
    [
      'once()',
      () => new EventEmitter(),
      (handle, listener) => handle.once('x', listener).emit('x'),
    ],
    [
      '{ once: true }',
      () => new EventTarget(),
      (handle, listener) => {
        handle.addEventListener('x', listener, { once: true });
        handle.dispatchEvent(new Event('x'));
      },
    ],
  ])('by %s are forgotten when they have fired', async (_, make, fire) => {
    const { handle, lease } = await borrowHandle<object>(make);
    const listener = new WeakRef(() => {});
    fire(handle, listener.deref());
    await heapUsed();
    expect(listener.deref()).toBeUndefined();
    await lease.release();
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

describe('what a holder assigns through a handle', () => {
  async function nextHolderAfter(assign: (handle) => void, make = () => new Connection()) {
    const { pool, lease, handle, raw } = await borrowHandle(make);
    assign(handle);
    await lease.release();
    return { raw, next: (await pool.borrow()).value as any };
  }

  it.each([
    [
      'a method that it wrapped and put back',
      (db) => {
        const original = db.query;
        db.query = (...args) => original.apply(db, args);
        db.query();
        db.query = original;
      },
    ],
    [
      'a method that it left wrapped',
      (db) => {
        const original = db.query.bind(db);
        db.query = () => original();
        db.query();
      },
    ],
    ['a method that it blanked', (db) => (db.query().query = null)],
    ['a spy', (db) => jest.spyOn(db, 'query') && db.query()],
    [
      'a getter',
      (db) => Object.defineProperty(db.query(), 'query', { configurable: true, get: () => db.end }),
    ],
  ])("leaves the next holder the object's own method after %s", async (_, assign) => {
    const { raw, next } = await nextHolderAfter(assign);
    expect(next.query().queries).toBe(2);
    expect(Object.hasOwn(raw, 'query')).toBe(false);
  });

  it('may be put back after the lease, without touching what the next holder has assigned', async () => {
    const { pool, lease, handle, raw } = await borrowHandle();
    const original = Reflect.get(handle, 'query');
    handle.query = jest.fn(() => raw);
    await lease.release();
    const nextPatch = ((await pool.borrow()).value.query = jest.fn(() => raw));
    handle.query = original;
    expect(raw).toHaveProperty('query', nextPatch);
  });

  it('stays if it is plain data', async () => {
    const { next } = await nextHolderAfter((db) => {
      db.password = 'changed';
      db.prepared = { byId: true };
    });
    expect([next.password, next.prepared]).toEqual(['changed', { byId: true }]);
  });

  it.each([
    ['a function', (db) => () => db.query()],
    ['an object that is built on the handle', (db) => ({ session: { client: db } })],
  ])('is undone if it is %s, with the mark that said it was there', async (_, build) => {
    const { next } = await nextHolderAfter((db) => {
      db.helper = build(db);
      db.isSetUp = true;
      db.password = 'changed';
    });
    expect(['helper' in next, 'isSetUp' in next, next.password]).toEqual([false, false, 'changed']);
  });

  it("gives a setter the factory's own handler back", async () => {
    class Socket extends Connection {
      #handler: unknown = Math.abs;
      get onmessage() {
        return this.#handler;
      }
      set onmessage(handler) {
        this.#handler = handler;
      }
    }
    const { raw } = await nextHolderAfter(
      (socket) => (socket.onmessage = () => {}),
      () => new Socket(),
    );
    expect((raw as Socket).onmessage).toBe(Math.abs);
  });

  it('has the object destroyed if it cannot be undone', async () => {
    const { lease, handle, raw } = await borrowHandle();
    Object.defineProperty(handle, 'helper', { value: () => {} });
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
