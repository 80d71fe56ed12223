import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { readFileSync } from 'node:fs';

// What Apache Commons Pool 2.11.1 did on seeded random scripts, one trace to a line. A step is
// [operation, result, factory calls, ids destroyed as abandoned, numActive, numIdle].
const traces = readFileSync(new URL('commons-pool.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

const FAILURES = { POOL_EXHAUSTED: 'exhausted', POOL_CREATE_FAILED: 'failed' };

function scriptedPool({ config, abandoned }, wrap) {
  const broken = new Set();
  const leases = new Map();
  let calls: string[] = [];
  let reclaimed: number[] = [];
  let made = 0;

  const works = (hook, { id }) => {
    calls.push(`${hook} ${id}`);
    return !broken.has(`${hook} ${id}`);
  };
  const throwsIfBroken = (hook) => (object) => {
    if (!works(hook, object)) throw new Error(`${hook} is broken`);
  };
  const pool = new GenericObjectPool<{ id: number }>(
    {
      create: wrap(() => {
        calls.push('create');
        if (broken.delete('create')) throw new Error('create is broken');
        return { id: ++made };
      }),
      validate: wrap((object) => works('validate', object)),
      activate: wrap(throwsIfBroken('activate')),
      passivate: wrap(throwsIfBroken('passivate')),
      destroy: wrap((object, reason) =>
        reason === 'abandoned' ? reclaimed.push(object.id) : works('destroy', object),
      ),
    },
    config,
    abandoned,
    // The traces run the evictor by hand, so the pool would warn that its settings have no effect.
    { defaults: { abandoned: { logWriter: { write() {} } } } },
  );

  const operations = {
    async borrow() {
      const lease = await pool.borrow();
      const id = String(lease.value.id);
      leases.set(id, lease);
      return id;
    },
    release: (id) => leases.get(id).release(),
    invalidate: (id) => leases.get(id).invalidate(),
    touch: (id) => leases.get(id).touch(),
    addObject: () => pool.addObject(),
    evict: () => pool.evict(),
    clear: () => pool.clear().then(() => void calls.sort()),
    advance: (millis) => jest.advanceTimersByTime(Number(millis)),
    break: (...what) => void broken.add(what.join(' ')),
  };

  async function perform(operation) {
    const [name, ...args] = operation.split(' ');
    calls = [];
    reclaimed = [];
    const result = await Promise.resolve(operations[name](...args)).then(
      (value) => value ?? 'ok',
      (error) => FAILURES[error.code] ?? error,
    );
    const { numActive, numIdle } = pool.stats();
    return [operation, result, calls.join(), reclaimed.sort((a, b) => a - b), numActive, numIdle];
  }

  return { pool, perform };
}

describe.each([
  ['synchronous', (hook) => hook],
  [
    'asynchronous',
    (hook) =>
      async (...args) =>
        hook(...args),
  ],
])('with %s hooks, the pool does what Commons Pool did', (_, wrap) => {
  beforeEach(() => void jest.useFakeTimers());
  afterEach(() => void jest.useRealTimers());

  it.each(traces)('in trace $seed', async (trace) => {
    const { pool, perform } = scriptedPool(trace, wrap);
    for (const step of trace.steps) expect(await perform(step[0])).toEqual(step);
    expect(pool.stats()).toMatchObject(trace.counts);
  });
});
