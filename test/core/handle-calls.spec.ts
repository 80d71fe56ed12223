import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { EventEmitter } from 'node:events';
import { promisify } from 'node:util';
import { handleBehind } from '../../lib/core/handle/lease-handle.js';
import { advance, settle, useFakeClock } from './support/clock.js';
import { failure, watch } from './support/fakes.js';

useFakeClock();
afterEach(() => void jest.restoreAllMocks());

const ended = expect.objectContaining({ code: 'LEASE_ENDED' });

class Client extends EventEmitter {
  sending = 0;
  isDestroyed = false;
  kept: unknown;

  query(error?) {
    return error ? Promise.reject(error) : Promise.resolve('rows');
  }

  async ping() {}

  send(outcome, done) {
    this.sending++;
    setTimeout(
      () => (this.sending--, done(outcome?.error ?? null, 'sent')),
      outcome?.millis ?? 300,
    );
  }

  escape(error?) {
    if (error) throw error;
  }

  each(visit) {
    return [1, 2].map((row) => visit(row));
  }

  evaluate(script) {
    return Promise.resolve(String(script));
  }

  attach(listener) {
    this.kept = listener;
  }

  detach(listener) {
    return Promise.resolve(this.kept === listener);
  }

  setLogger(logger) {
    this.kept = logger;
  }

  destroy() {
    this.emit('close');
  }
}

/** A pool of one, whose `borrow()` gives a lease that lasts as a scope's does: while work is pending. */
function poolOf(members = {}) {
  const made: Client[] = [];
  const factory = {
    create: ({ invalidate }) => made[made.push(new Client().on('error', invalidate)) - 1]!,
    destroy: (client) => (client.isDestroyed = true),
    closeMethods: ['destroy' as const],
    ...members,
  };
  const pool = new GenericObjectPool<Client>(factory, { maxTotal: 1 }, { useUsageTracking: true });

  async function run(work: (client: Client) => unknown) {
    const lease = await pool.borrow();
    const pending: Promise<unknown>[] = [];
    handleBehind(lease.value)!.reportWorkTo({ holdUntil: (promise) => pending.push(promise) });
    const result = await work(lease.value);
    void (async () => {
      while (pending.length > 0) await Promise.allSettled(pending.splice(0));
      await lease.release();
    })();
    return result;
  }
  const deadHandle = () => pool.use((client) => client);
  return { pool, made, run, deadHandle };
}

describe('a call on a dead handle', () => {
  it('rejects if the method is async', async () => {
    await expect((await poolOf().deadHandle()).ping()).rejects.toEqual(ended);
  });

  it('rejects if the factory says that the method returns a promise', async () => {
    const client = await poolOf({ promiseMethods: ['query'] }).deadHandle();
    await expect(client.query()).rejects.toEqual(ended);
    expect(() => client.escape()).toThrow(ended);
  });

  it('rejects if the method has returned a promise before, in any lease', async () => {
    const { pool, deadHandle } = poolOf();
    const client = await deadHandle();
    expect(() => client.query()).toThrow(ended);
    await pool.use((other) => other.query());
    await expect(client.query()).rejects.toEqual(ended);
  });

  it('calls back, later, if the factory says that the method takes a callback', async () => {
    const { deadHandle, made } = poolOf({ callbackMethods: (name) => name === 'send' });
    const done = jest.fn();
    (await deadHandle()).send({}, done);
    expect(done).not.toHaveBeenCalled();
    await settle();
    expect([done.mock.calls, made[0]!.sending]).toEqual([[[ended]], 0]);
  });

  it('calls back if the method has called back before', async () => {
    const { run, deadHandle } = poolOf();
    await run((client) => client.send({}, () => {}));
    await advance(300);
    const client = await deadHandle();
    await expect(promisify(client.send.bind(client))({})).rejects.toEqual(ended);
  });

  it('never hands the error to a function that is no callback', async () => {
    const { pool, deadHandle } = poolOf();
    await pool.use((client) => client.each(() => {}));
    const [client, visit] = [await deadHandle(), jest.fn()];
    expect(() => client.each(visit)).toThrow(ended);
    await settle();
    expect(visit).not.toHaveBeenCalled();
  });

  it('is a warning, once, if nobody handles its rejection', async () => {
    const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const client = await poolOf().deadHandle();
    await client.ping().catch(() => {});
    await (async () => await client.ping())().catch(() => {});
    await advance(1);
    expect(warn).not.toHaveBeenCalled();
    void client.ping();
    void client.ping();
    await advance(1);
    expect(warn.mock.calls).toEqual([
      [expect.stringMatching(/ping\(\).* has ended/), { code: 'POOL_CALL_LOST' }],
    ]);
  });

  it("may close an object that has died, as an 'error' listener does", async () => {
    const { pool, made } = poolOf();
    const client = (await pool.borrow()).value;
    client.on('error', () => client.destroy());
    expect(() => made[0]!.emit('error', failure)).not.toThrow();
  });
});

describe.each([
  ['that the factory names', { callbackMethods: ['send'] }],
  ['that the pool has to guess', {}],
])('a completion callback %s', (_, members) => {
  it('holds the lease until it is called, and the object is lent again', async () => {
    const { run, made } = poolOf(members);
    const done = jest.fn();
    await run((client) => client.send({}, done));
    const next = watch(run((client) => client.sending));
    await advance(299);
    expect(next.isPending).toBe(true);
    await advance(1);
    expect([next.result, done.mock.calls, made.length]).toEqual([0, [[null, 'sent']], 1]);
  });

  it('holds the lease for the next call that it makes', async () => {
    const { run } = poolOf(members);
    const done = jest.fn();
    await run((client) => client.send({}, () => client.send({}, done)));
    await advance(600);
    expect(done.mock.calls).toEqual([[null, 'sent']]);
  });

  it('holds the lease once for each call that shares it', async () => {
    const { run, pool } = poolOf(members);
    const done = () => {};
    await run((client) => [100, 200].map((millis) => client.send({ millis }, done)));
    await advance(100);
    expect(pool.stats().numActive).toBe(1);
    await advance(100);
    expect(pool.stats().numIdle).toBe(1);
  });

  it('has the object destroyed if its holder releases it in mid-call', async () => {
    const { pool, made } = poolOf(members);
    await pool.use((client) => client.send({}, () => {}));
    expect(made[0]!.isDestroyed).toBe(true);
  });

  it('may release the lease itself', async () => {
    const { pool } = poolOf(members);
    const lease = await pool.borrow();
    lease.value.send({}, () => lease.release());
    await advance(300);
    expect(pool.stats().numIdle).toBe(1);
  });

  it('is called once, with an error, if its object is taken away and says no more', async () => {
    const { run, made } = poolOf(members);
    const done = jest.fn();
    await run((client) => client.send({}, () => client.send({ millis: 9000 }, done)));
    await advance(300);
    made[0]!.emit('error', failure);
    await advance(10_000);
    expect(done.mock.calls).toEqual([[ended]]);
  });

  it('holds nothing if the method throws', async () => {
    const { run, pool, made } = poolOf(members);
    await pool.addObject();
    made[0]!.send = () => made[0]!.escape(failure);
    await run((client) => expect(() => client.send({}, () => {})).toThrow(failure));
    await settle();
    expect(pool.stats().numIdle).toBe(1);
  });
});

describe('a function that is no completion callback', () => {
  it('holds nothing if it is called at once, or by a method that returns a promise', async () => {
    const { run, pool } = poolOf();
    const script = () => 'title';
    const results = await run(async (client) => [
      client.each((row) => row * 2),
      await client.evaluate(script),
    ]);
    await settle();
    expect([results, pool.stats().numIdle]).toEqual([[[2, 4], String(script)], 1]);
  });

  it('is the same function to the object each time', async () => {
    const listener = () => {};
    const { run } = poolOf();
    await expect(
      run(async (client) => {
        await client.detach(() => {});
        client.attach(listener);
        return client.detach(listener);
      }),
    ).resolves.toBe(true);
  });

  it.each([
    ['by the name of the method', {}, 'setLogger'],
    ['because the factory says so', { callbackMethods: [] }, 'attach'],
  ])('is passed on untouched when that is clear %s', async (_, members, method) => {
    const { run, pool, made } = poolOf(members);
    const listener = () => {};
    await run((client) => client[method](listener));
    await settle();
    expect([made[0]!.kept === listener, pool.stats().numIdle]).toEqual([true, 1]);
  });

  it('otherwise costs one short wait, and its object is never lent again', async () => {
    const { run, made } = poolOf();
    await run((client) => client.attach(() => {}));
    await advance(2000);
    await run((client) => client.attach(() => {}));
    await settle();
    expect(made.map(({ isDestroyed }) => isDestroyed)).toEqual([true, true]);
  });
});

describe("a factory's retireOn", () => {
  it.each([
    ['throws', (client) => client.escape(failure)],
    ['rejects with', (client) => client.query(failure)],
    ['calls back with', (client) => promisify(client.send)({ error: failure, millis: 0 })],
  ])('hears of an error that a call %s, though the holder catches it', async (_, call) => {
    const retireOn = jest.fn((error) => error === failure && 'object');
    const { run, made } = poolOf({ retireOn });
    const caught = watch(run((client) => (async () => call(client))().catch((error) => error)));
    await advance(1);
    expect([caught.result, retireOn.mock.calls.length]).toEqual([failure, 1]);
    expect(made[0]!.isDestroyed).toBe(true);
  });
});

it("tells a holder's listeners that its object has closed, even one that uses its dead handle", async () => {
  const { pool, made } = poolOf({});
  const client = (await pool.borrow()).value;
  const heard: string[] = [];
  client
    .on('close', () => (heard.push('close'), client.escape()))
    .on('data', () => heard.push('data'));
  await pool.revoke(pool.holders()[0].id);
  for (const event of ['data', 'close']) made[0]!.emit(event);
  expect(heard).toEqual(['close']);
});
