import { createPool } from 'generic-pool';
import { GenericObjectPool, type GenericObjectPoolConfig } from 'nestjs-pool/core';
import { Pool as TarnPool } from 'tarn';
import { type Backend, type Borrow, OBJECTS } from './simulation.js';

type Contender = (backend: Backend, config: Partial<GenericObjectPoolConfig>) => Borrow;

const waitLimitOf = (config: Partial<GenericObjectPoolConfig>) =>
  Number(config.maxWaitMillis ?? 30_000);

export const CONTENDERS = {
  'nestjs-pool'(backend, config) {
    const pool = new GenericObjectPool(backend, {
      maxTotal: OBJECTS,
      testOnBorrow: true,
      ...config,
    });
    return async (options) => {
      const lease = await pool.borrow(options);
      return () => lease.release();
    };
  },
  'generic-pool'(backend, config) {
    const pool = createPool(
      { ...backend, validate: async (connection) => backend.validate(connection) },
      {
        max: OBJECTS,
        testOnBorrow: true,
        acquireTimeoutMillis: waitLimitOf(config),
        priorityRange: 2,
      },
    );
    return async (options) => {
      const connection = await pool.acquire(options?.priority ? 0 : 1);
      return () => pool.release(connection);
    };
  },
  tarn(backend, config) {
    const pool = new TarnPool({
      ...backend,
      min: 0,
      max: OBJECTS,
      acquireTimeoutMillis: waitLimitOf(config),
    });
    return async () => {
      const connection = await pool.acquire().promise;
      return () => pool.release(connection);
    };
  },
} satisfies Record<string, Contender>;
