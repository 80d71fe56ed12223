import type { Redis } from 'ioredis';
import type {
  CreateContext,
  KeyedPooledObjectFactory,
  PooledObjectFactory,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { loadPeer } from '../../core/utils/load-peer.js';
import { abortable } from '../common/abortable.js';
import { connect, disconnect } from './redis-connection.js';
import { RedisSession } from './redis-session.js';
import { checkTarget, type RedisTarget } from './redis-target.js';

type TargetForKey = (key: string) => RedisTarget | undefined | Promise<RedisTarget | undefined>;

/**
 * Pools ioredis connections, for work that needs one to itself: WATCH, MULTI and blocking commands.
 * No transaction, watch, selected database or subscription reaches the next borrower.
 */
export function redisFactory(target: RedisTarget): PooledObjectFactory<Redis>;
/** Pools ioredis connections by key, such as a tenant. The function says where a key connects. */
export function redisFactory(targetForKey: TargetForKey): KeyedPooledObjectFactory<Redis>;
export function redisFactory(
  source: RedisTarget | TargetForKey,
): PooledObjectFactory<Redis> | KeyedPooledObjectFactory<Redis> {
  const target = typeof source === 'function' ? source : checkTarget(source);
  const sessions = new WeakMap<Redis, { session: RedisSession; retire: () => void }>();

  async function prepare(key: string) {
    const driver = await loadPeer(() => import('ioredis'), 'ioredis');
    return { driver, to: typeof target === 'function' ? checkTarget(await target(key)) : target };
  }

  return {
    ...(typeof source === 'function' && { keyed: true }),
    database: true,
    defaults: {
      testWhileIdle: true,
      numTestsPerEvictionRun: -1,
      softMinEvictableIdleTimeMillis: 60_000,
    },
    closeMethods: ['quit', 'disconnect', 'end'],

    async create(context: CreateContext & { key?: string }) {
      const { driver, to } = await abortable(context.signal, prepare(context.key!), () => {});
      const redis = await connect(driver.Redis, to, context);
      const session = new RedisSession(redis, driver.Command);
      sessions.set(redis, { session, retire: context.invalidate });
      return redis;
    },

    validate: async (redis: Redis) => (await redis.ping()) === 'PONG',

    passivate(redis: Redis) {
      const { session, retire } = sessions.get(redis)!;
      return session.reusable ? session.reset() : retire();
    },

    destroy: disconnect,
  };
}
