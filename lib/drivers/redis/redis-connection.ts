import type { Redis, RedisOptions } from 'ioredis';
import { noop } from '../../core/utils/promises.js';
import { abortable } from '../../core/utils/abortable.js';
import { scrubSecrets } from '../../core/utils/scrub-secrets.js';
import { redisDriver } from './redis-driver.js';
import { onInfo, type ServerInfo, socketOf } from './redis-internals.js';
import type { RedisConnectionOptions } from './redis-options.js';

/** These override the user's options. */
const POOLED_OPTIONS = {
  lazyConnect: true,
  // Both would swap the socket and silently lose a WATCH or a MULTI.
  retryStrategy: null,
  maintNotifications: 'disabled',
  // It holds commands back, so they could be sent during the next borrower's lease.
  enableAutoPipelining: false,
  // How long a closing connection waits for the server before it cuts the socket.
  disconnectTimeout: 1000,
} satisfies RedisOptions;

export interface ConnectionWatcher {
  signal: AbortSignal;
  /** The connection has died. It may be called more than once. */
  onDeath(this: void, cause: Error): void;
  /** The server refused a command, whether or not its caller goes on to catch that. */
  onErrorReply?(this: void, error: Error): void;
}

export interface Connection {
  redis: Redis;
  /** `master` or `slave`, if the server said so as the connection opened. */
  role: string | undefined;
  /** Whether it said that it is a node of Redis Cluster. */
  isCluster: boolean;
  /** What must be masked in this connection's errors. */
  secrets: unknown[];
}

/** Opens a connection that never reconnects, and reports its own death. */
export async function connect(
  options: RedisConnectionOptions,
  { signal, onDeath, onErrorReply }: ConnectionWatcher,
): Promise<Connection> {
  const password = await abortable(signal, passwordOf(options), noop);
  const secrets = [password, options.sentinelPassword];
  let isOpen = false;
  const redis = new (redisDriver.load().default)({
    ...options,
    ...POOLED_OPTIONS,
    password,
    // ioredis asks this about every error reply, even one inside a pipeline.
    reconnectOnError(error: Error) {
      if (isOpen) onErrorReply?.(error);
      return false;
    },
  } as object);

  let info: ServerInfo = {};
  onInfo(redis, (reported) => (info = reported));

  // `connect()` says only "Connection is closed", and even succeeds after a refused SELECT.
  // The real cause comes as an event. So do failures to reach a sentinel, which a later try may mend.
  let cause: Error | undefined;
  redis.on('error', (error: Error) => (cause ??= scrubSecrets(error, secrets)));
  redis.once('connect', () => (cause = undefined));
  try {
    await abortable(signal, redis.connect(), () => destroy(redis));
    if (cause) throw cause;
  } catch (error) {
    if (signal.aborted) throw signal.reason;
    const failure = cause ?? scrubSecrets(error, secrets);
    await disconnect(redis);
    throw failure;
  }

  isOpen = true;
  const report = () => onDeath(cause ?? new Error('The Redis connection was closed.'));
  redis.on('error', report).on('end', report);
  return { redis, role: info.role, isCluster: info.cluster_enabled === '1', secrets };
}

async function passwordOf({ password }: RedisConnectionOptions): Promise<string | undefined> {
  if (typeof password !== 'function') return password;
  const value: unknown = await password();
  if (typeof value === 'string' && value !== '') return value;
  throw new TypeError('The Redis password function must give a string that is not empty.');
}

/** Lets the server answer what it can, then closes. Commands left unanswered reject. */
export function disconnect(redis: Redis): Promise<void> | undefined {
  if (redis.status === 'end') return undefined;
  return new Promise((resolve) => {
    redis.once('end', resolve);
    redis.disconnect();
  });
}

/** Closes at once. */
export function destroy(redis: Redis): void {
  // On a socket that has closed, `disconnect()` would leave a timer behind.
  if (redis.status === 'end') return;
  redis.disconnect();
  socketOf(redis)?.destroy();
}
