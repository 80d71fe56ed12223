import { randomUUID } from 'node:crypto';
import { GenericObjectPool } from 'nestjs-pool/core';
import { redisBudget } from 'nestjs-pool/redis';
import { rateOf } from '../measure.js';

const factory = { create: () => ({}), destroy() {} };

/** A borrow of an idle object, and its return. */
export default async function (hasBudget: boolean) {
  const settings = { name: `benchmark-${randomUUID()}`, maxTotal: 10 };
  const budget = hasBudget ? redisBudget(process.env.REDIS_URL!, settings) : undefined;
  const pool = new GenericObjectPool(factory, { maxTotal: 10 }, undefined, { budget });
  await pool.use(() => {});
  return rateOf(1, async (more) => {
    while (more()) void (await pool.borrow()).release();
  });
}
