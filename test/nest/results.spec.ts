import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import { defer, finalize, firstValueFrom, map, mergeMap, NEVER, Observable, of, retry } from 'rxjs';
import { until } from '../support/until.js';
import { Connection, settle } from './fakes.js';
import { startContext } from './start-app.js';

@Injectable()
class Service {
  calls = 0;

  constructor(@InjectPooled('db') readonly db: Connection) {}

  @UsePooled('db', { invalidateOn: () => true })
  declared(make: () => Observable<unknown>): Observable<unknown> {
    this.calls++;
    return make();
  }

  @UsePooled('db')
  undeclared(make: () => any) {
    this.calls++;
    return make();
  }

  @UsePooled('db')
  async later(make: () => any) {
    return make();
  }

  @UsePooled('db')
  async *rows() {
    yield await this.db.query();
    yield await this.db.query();
  }
}

async function start(db = {}) {
  const context = await startContext({ providers: [Service], db });
  await context.db.addObject();
  const service = context.app.get(Service);
  return { ...context, service, query: () => defer(() => service.db.query()) };
}

async function collect(rows) {
  const all = [];
  for await (const row of rows) all.push(row);
  return all;
}

describe('a method declared to return an observable', () => {
  it('borrows for each subscription, and not before', async () => {
    const { service, db, query } = await start();
    const ids = service.declared(query);
    expect(db.stats().borrowedCount).toBe(0);
    expect([await firstValueFrom(ids), await firstValueFrom(ids)]).toEqual([1, 1]);
    await settle();
    expect(db.stats()).toMatchObject({ borrowedCount: 2, numActive: 0 });
  });

  it('leaves the queue when unsubscribed', async () => {
    const { service, db, query } = await start();
    const lease = await db.borrow();
    service.declared(query).subscribe().unsubscribe();
    expect(db.stats().numWaiters).toBe(0);
    await lease.release();
    await settle();
    expect(service.calls).toBe(0);
  });

  it('gives back an object that arrives as it is unsubscribed', async () => {
    const { service, db, query } = await start();
    const lease = await db.borrow();
    const subscription = service.declared(query).subscribe();
    void lease.release();
    subscription.unsubscribe();
    await settle();
    expect([service.calls, db.stats().numIdle]).toEqual([0, 1]);
  });

  it('is retried on a new object after an error that invalidates', async () => {
    const { service, query } = await start();
    const failOnFirst = () => query().pipe(map((id) => (id === 1 ? JSON.parse('{') : id)));
    expect(await firstValueFrom(service.declared(failOnFirst).pipe(retry(1)))).toBe(2);
  });

  it('fails when its object is taken away, although its teardown then fails too', async () => {
    const { service, factory } = await start();
    const source = NEVER.pipe(finalize(() => service.db.query()));
    const result = firstValueFrom(service.declared(() => source));
    factory.made[0].die();
    await expect(result).rejects.toMatchObject({ code: 'LEASE_ENDED' });
  });
});

describe.each(['at once', 'after a wait'])('a method with no declared type, served %s,', (when) => {
  async function call(make) {
    const context = await start();
    const lease = when === 'at once' ? undefined : await context.db.borrow();
    const result = context.service.undeclared(() => make(context));
    void lease?.release();
    const isBack = () => until(() => expect(context.db.stats().numIdle).toBe(1));
    return { ...context, result, isBack };
  }

  it('can be awaited', async () => {
    const { result, isBack } = await call(({ service }) => service.db.query());
    expect(await result).toBe(1);
    await isBack();
  });

  it('runs a lazy thenable inside the lease', async () => {
    // oxlint-disable-next-line no-thenable
    const { result } = await call(({ service }) => ({ then: (resolve) => resolve(service.db.id) }));
    expect(await result).toBe(1);
  });

  it('rejects when it throws', async () => {
    const { result, isBack } = await call(() => JSON.parse('{'));
    await expect(result).rejects.toThrow(/JSON/);
    await isBack();
  });

  it('can be piped, flattened and subscribed to again', async () => {
    const { result, service, isBack } = await call(({ query }) => query());
    expect(await firstValueFrom(result.pipe(map((id: number) => id * 10)))).toBe(10);
    expect(await firstValueFrom(of(0).pipe(mergeMap(() => result)))).toBe(1);
    expect(service.calls).toBe(2);
    await isBack();
  });

  it('can be iterated', async () => {
    const { result, isBack } = await call(({ service }) => service.rows());
    expect(await collect(result)).toEqual([1, 1]);
    await isBack();
  });
});

describe('a method with no declared type that passes on the result of one that waits', () => {
  it('can still be piped', async () => {
    const [outer, inner] = [await start(), await start()];
    const lease = await inner.db.borrow();
    const result = outer.service.undeclared(() => inner.service.undeclared(inner.query));
    void lease.release();
    expect(await firstValueFrom(result.pipe(map((id: number) => id * 10)))).toBe(10);
  });
});

describe('an async generator method', () => {
  it('borrows at its first step, and gives back when the loop is left', async () => {
    const { service, db } = await start();
    const rows = service.rows();
    expect(db.stats().borrowedCount).toBe(0);
    for await (const _row of rows) {
      expect(db.stats().numActive).toBe(1);
      break;
    }
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });

  it('fails, and does not just stop, when its object is taken away', async () => {
    const { service, factory } = await start();
    const rows = service.rows();
    await rows.next();
    factory.made[0].die();
    await expect(rows.next()).rejects.toMatchObject({ code: 'LEASE_ENDED' });
  });
});

describe('a result that works on after its method', () => {
  const letters = async function* () {
    yield Buffer.from('ab');
    yield Buffer.from('c');
  };

  it.each([
    ['stream', () => Readable.from(letters()), text],
    ['web stream', () => ReadableStream.from(letters()), text],
    ['Response', () => new Response(ReadableStream.from(letters())), (result) => result.text()],
    ['bare iterable', () => ({ [Symbol.asyncIterator]: letters }), text],
    ['observable', () => of('abc'), firstValueFrom],
  ])('holds the lease until the %s is read', async (_kind, make, read) => {
    const { service, db } = await start();
    const result = await service.later(make);
    await settle();
    expect(db.stats().numActive).toBe(1);
    expect(await read(result)).toBe('abc');
    await until(() => expect(db.stats()).toMatchObject({ numIdle: 1, returnedCount: 1 }));
  });

  it.each([
    ['stream', () => Readable.from(letters())],
    ['iterator', letters],
    ['observable', () => of('abc')],
  ])('loses the lease when the %s is dropped unread and collected', async (_kind, make) => {
    const { service, factory } = await start();
    await service.later(make).then(() => {});
    await until(() => {
      globalThis.gc();
      expect(factory.made[0].destroyedFor).toBe('invalid');
    });
  });

  it('keeps the lease of a subscription whose observable is collected', async () => {
    const { service, db } = await start();
    const subscription = await service.later(() => NEVER).then((result) => result.subscribe());
    for (let round = 0; round < 3; round++) await settle().then(() => globalThis.gc());
    expect(db.stats().numActive).toBe(1);
    subscription.unsubscribe();
    expect(db.stats().numIdle).toBe(1);
  });

  it('counts each chunk as use', async () => {
    const { service, db } = await start({ abandoned: { useUsageTracking: true } });
    const rows = await service.later(letters);
    await rows.next();
    const [{ heldMillis, unusedMillis }] = db.holders();
    expect(unusedMillis).toBeLessThan(heldMillis);
    await rows.return();
  });

  it('is returned whole if it is a cursor with methods of its own', async () => {
    const { service, db } = await start();
    const cursor = { next: async () => 'a row', [Symbol.asyncIterator]: letters };
    expect(await service.later(() => cursor)).toBe(cursor);
    expect(db.stats().numActive).toBe(0);
  });

  it.each([
    ['stream', () => Readable.from(letters()), text],
    ['iterator', letters, text],
    ['observable', () => of('abc'), firstValueFrom],
  ])(
    'loses the lease at once when its caller fails before reading the %s',
    async (_, make, read) => {
      const { service, db } = await start();
      let result;
      const caller = service.later(async () => {
        result = await service.later(make);
        throw new Error('not found');
      });
      await expect(caller).rejects.toThrow('not found');
      await until(() => expect(db.stats().numIdle).toBe(1));
      await expect(read(result)).rejects.toMatchObject({ code: 'LEASE_ENDED' });
    },
  );

  it('is left alone when its caller fails while it is being read', async () => {
    const { service } = await start();
    let rows;
    const caller = service.later(async () => {
      rows = await service.later(letters);
      await rows.next();
      throw new Error('not found');
    });
    await expect(caller).rejects.toThrow('not found');
    expect(await text(rows)).toBe('c');
  });
});
