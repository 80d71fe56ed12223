import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { rateOf } from '../measure.js';

const factory = { create: async () => ({}), destroy: async () => {} };

interface Shape {
  maxTotal: number;
  borrowers: number;
  /** Borrowed in turn. Without them the pool is a plain one. */
  keys?: number;
}

export default function ({ maxTotal, borrowers, keys }: Shape) {
  if (!keys) {
    const pool = new GenericObjectPool(factory, { maxTotal });
    return rateOf(borrowers, async (more) => {
      while (more()) void (await pool.borrow()).release();
    });
  }
  const pool = new GenericKeyedObjectPool(factory, { maxTotal });
  const names = Array.from({ length: keys }, (_, index) => `tenant-${index}`);
  let next = 0;
  return rateOf(borrowers, async (more) => {
    while (more()) void (await pool.borrow(names[next++ % keys]!)).release();
  });
}
