import { GenericObjectPool } from 'nestjs-pool/core';
import { createPgPool, postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';

export const SCHEMA = 'nestjs_pool_bench';
export const max = 10;

export function ourPool(name, url) {
  const factory = postgresFactory(url, { poolPreparedStatements: name === 'cache on' });
  return new GenericObjectPool(factory, { maxTotal: max });
}

export function pgPool(name, url) {
  return name === 'pg.Pool'
    ? new pg.Pool({ connectionString: url, max, idleTimeoutMillis: 0 })
    : createPgPool(ourPool(name, url));
}
