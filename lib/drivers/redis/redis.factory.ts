import type { Redis } from 'ioredis';
import type {
  CreateContext,
  KeyedPooledObjectFactory,
  PooledObjectFactory,
} from '../../core/interfaces/pooled-object-factory.interface.js';
import { noop } from '../../core/utils/promises.js';
import { abortable } from '../../core/utils/abortable.js';
import { CommandNames } from './command-names.js';
import { FailoverWatch } from './failover-watch.js';
import { connect, disconnect } from './redis-connection.js';
import { redisDriver } from './redis-driver.js';
import type { RedisConnectionOptions } from './redis-options.js';
import { RedisSession } from './redis-session.js';
import { optionsSource, type RedisTarget } from './redis-target.js';

type TargetForKey = (key: string) => RedisTarget | undefined | Promise<RedisTarget | undefined>;

const DEFAULTS = Object.freeze({
  testWhileIdle: true,
  numTestsPerEvictionRun: -1,
  softMinEvictableIdleTimeMillis: 60_000,
  // A connection that answered a moment ago needs no PING.
  testOnBorrow: true,
  validateAfterInactivityMillis: 500,
  createBackoffMillis: 1000,
});

/**
 * Pools ioredis connections, for work that needs one to itself: WATCH, MULTI and blocking commands.
 * No transaction, watch, selected database or subscription reaches the next borrower.
 */
export function redisFactory(
  target: RedisTarget,
  options?: RedisConnectionOptions,
): PooledObjectFactory<Redis>;
/** Pools ioredis connections by key, such as a tenant. The function says where a key connects. */
export function redisFactory(
  targetForKey: TargetForKey,
  options?: RedisConnectionOptions,
): KeyedPooledObjectFactory<Redis>;
export function redisFactory(
  source: RedisTarget | TargetForKey,
  extra?: RedisConnectionOptions,
): PooledObjectFactory<Redis> | KeyedPooledObjectFactory<Redis> {
  redisDriver.checkVersion();
  const optionsFor = optionsSource(source, extra);
  const failovers = new FailoverWatch();
  const commands = new CommandNames();
  const sessions = new WeakMap<Redis, { session: RedisSession; drop: () => void }>();

  return {
    ...(typeof source === 'function' && { keyed: true }),
    database: true,
    defaults: DEFAULTS,
    closeMethods: ['quit', 'disconnect', 'end'],
    builderMethods: ['multi', 'pipeline'],
    promiseMethods: (name: PropertyKey, [first]: readonly unknown[]) =>
      name === 'multi'
        ? (first as { pipeline?: boolean } | undefined)?.pipeline === false
        : commands.has(name),
    callbackMethods: (name: PropertyKey) => commands.has(name),

    async create({ key, signal, invalidate, retire }: CreateContext & { key?: string }) {
      const options = await abortable(signal, optionsFor(key!), noop);
      const { redis, role } = await connect(options, {
        signal,
        onDeath: invalidate,
        onErrorReply(error) {
          const scope = judge(error) ?? (asksToReconnect(options, error) ? 'object' : undefined);
          if (scope) retire(scope);
        },
      });
      const judge = failovers.watch(key, role);
      commands.learn(redis);
      sessions.set(redis, { session: new RedisSession(redis), drop: invalidate });
      return redis;
    },

    validate: async (redis: Redis) => (await redis.ping()) === 'PONG',

    lastActiveAt: (redis: Redis) => sessions.get(redis)?.session.lastReplyAt ?? 0,

    passivate(redis: Redis) {
      const { session, drop } = sessions.get(redis)!;
      return session.reusable ? session.reset() : drop();
    },

    destroy: disconnect,
  };
}

/** The pool's way to reconnect is a new connection. The command is never sent again. */
function asksToReconnect({ reconnectOnError }: RedisConnectionOptions, error: Error): boolean {
  return typeof reconnectOnError === 'function' && Boolean(reconnectOnError(error));
}
