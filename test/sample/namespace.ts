import { randomBytes } from 'node:crypto';
import { Redis } from 'ioredis';
import pg from 'pg';

/** A value for SAMPLE_NAMESPACE that no other run shares. */
export const newNamespace = () => `sample_test_${randomBytes(6).toString('hex')}`;

export async function dropSchemas(url: string, namespace: string) {
  const db = new pg.Client(url);
  await db.connect();
  try {
    const own = 'SELECT nspname FROM pg_namespace WHERE starts_with(nspname, $1)';
    for (const { nspname } of (await db.query(own, [namespace])).rows) {
      await db.query(`DROP SCHEMA ${nspname} CASCADE`);
    }
  } finally {
    await db.end();
  }
}

export async function dropKeys(url: string, namespace: string) {
  const redis = new Redis(url);
  try {
    for (const key of await redis.keys(`${namespace}:*`)) await redis.del(key);
    await redis.del(`nestjs-pool:budget:v1:{${namespace}}`);
  } finally {
    redis.disconnect();
  }
}
