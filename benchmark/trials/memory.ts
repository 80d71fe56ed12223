import { GenericObjectPool } from 'nestjs-pool/core';

const COUNT = 100_000;

function heapUsed(): number {
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}

/** The pool's own bytes: the objects are made beforehand. */
export default async function (what: 'idle' | 'waiter') {
  const objects = Array.from({ length: COUNT }, () => ({}));
  let made = 0;
  const factory = { create: () => objects[made++]!, destroy() {} };
  const pool = new GenericObjectPool(factory, { maxTotal: what === 'idle' ? COUNT : 1 });
  if (what === 'waiter') await pool.borrow();
  const before = heapUsed();
  for (let index = 0; index < COUNT; index++) {
    if (what === 'idle') await pool.addObject();
    else void pool.borrow();
  }
  const after = heapUsed();
  const { numIdle, numWaiters } = pool.stats();
  const bytes = (after - before) / (numIdle + numWaiters);
  return async () => ({ bytes });
}
