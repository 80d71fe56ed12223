import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { rateOf } from '../measure.js';

const factory = { create: async () => ({}), destroy: async () => {} };

interface Shape {
  maxTotal: number;
  borrowers: number;
  /** Borrowed in turn. Without them the pool is a plain one. */
  keys?: number;
}

/** `checkout` is the folder of another build to measure in place of this one. */
export default async function ({ maxTotal, borrowers, keys }: Shape, checkout?: string) {
  const entry = checkout
    ? pathToFileURL(resolve(checkout, 'dist/esm/core/index.js')).href
    : 'nestjs-pool/core';
  const core = (await import(entry)) as typeof import('nestjs-pool/core');
  const { GenericKeyedObjectPool, GenericObjectPool } = core;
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
