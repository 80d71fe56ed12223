import { createPool, type Options } from 'generic-pool';
import { Pool as LightningPool } from 'lightning-pool';
import { GenericObjectPool } from 'nestjs-pool/core';
import { Pool as SequelizePool } from 'sequelize-pool';
import { Pool as TarnPool } from 'tarn';
import { type Loop, rateOf } from '../measure.js';
import { BareQueue } from './bare-queue.js';

const max = 10;
const acquireTimeoutMillis = 30_000;
const factory = { create: async () => ({}), destroy: async () => {} };

function nestjsPool() {
  return new GenericObjectPool(factory, { maxTotal: max, maxWaitMillis: acquireTimeoutMillis });
}

function genericPoolLoop(options: Options): Loop {
  const pool = createPool(factory, options);
  return async (more) => {
    while (more()) void pool.release(await pool.acquire());
  };
}

/** Three of them return an object without a promise, so a return is not awaited unless named so. */
const contenders = {
  'nestjs-pool'(): Loop {
    const pool = nestjsPool();
    return async (more) => {
      while (more()) void (await pool.borrow()).release();
    };
  },
  'nestjs-pool, awaited'(): Loop {
    const pool = nestjsPool();
    return async (more) => {
      while (more()) await (await pool.borrow()).release();
    };
  },
  'generic-pool': () => genericPoolLoop({ max, acquireTimeoutMillis }),
  'generic-pool, no limit': () => genericPoolLoop({ max }),
  tarn(): Loop {
    const pool = new TarnPool({ ...factory, min: 0, max, acquireTimeoutMillis });
    return async (more) => {
      while (more()) pool.release(await pool.acquire().promise);
    };
  },
  'lightning-pool'(): Loop {
    const pool = new LightningPool(factory, { max, acquireTimeoutMillis, maxQueue: 100_000 });
    return async (more) => {
      while (more()) pool.release(await pool.acquire());
    };
  },
  'sequelize-pool'(): Loop {
    const options = { ...factory, validate: () => true, min: 0, max, acquireTimeoutMillis };
    const pool = new SequelizePool(options);
    return async (more) => {
      while (more()) pool.release(await pool.acquire());
    };
  },
  'bare queue'(): Loop {
    const queue = new BareQueue(max);
    return async (more) => {
      while (more()) (await queue.borrow()).release();
    };
  },
};

export default function (name: keyof typeof contenders, borrowers: number) {
  return rateOf(borrowers, contenders[name]());
}
