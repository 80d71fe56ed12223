import type { Redis, RedisOptions } from 'ioredis';
import type { CreateContext } from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../common/abortable.js';
import { scrubSecrets } from '../common/scrub-secrets.js';
import type { RedisTarget } from './redis-target.js';

/** These override the user's options. */
const POOLED_OPTIONS = {
  lazyConnect: true,
  // Each of these three would swap the socket and silently lose a WATCH or a MULTI.
  retryStrategy: null,
  reconnectOnError: null,
  maintNotifications: 'disabled',
  // It holds commands back, so they could be sent during the next borrower's lease.
  enableAutoPipelining: false,
  // How long a closing connection waits for the server before it cuts the socket.
  disconnectTimeout: 1000,
} satisfies RedisOptions;

/** Opens a connection that never reconnects, and reports its own death. */
export async function connect(
  Client: typeof Redis,
  target: RedisTarget,
  { signal, invalidate }: CreateContext,
): Promise<Redis> {
  // ioredis takes its arguments in any order, and the first wins: even over a URL's query.
  const redis: Redis = Reflect.construct(Client, [POOLED_OPTIONS, target]);
  const secrets = [redis.options.password, redis.options.sentinelPassword];

  // `connect()` says only "Connection is closed", and even succeeds after a refused SELECT.
  // The real cause comes as an event.
  let cause: Error | undefined;
  redis.on('error', (error: Error) => (cause ??= scrubSecrets(error, secrets)));
  try {
    await abortable(signal, redis.connect(), () => {
      redis.disconnect();
      redis.stream?.destroy();
    });
    if (cause) throw cause;
  } catch (error) {
    if (signal.aborted) throw signal.reason;
    const failure = cause ?? scrubSecrets(error, secrets);
    await disconnect(redis);
    throw failure;
  }

  const report = () => invalidate(cause ?? new Error('The Redis connection was closed.'));
  return redis.on('error', report).on('end', report);
}

/** Lets the server answer what it can, then closes. Commands left unanswered reject. */
export function disconnect(redis: Redis): Promise<void> | undefined {
  if (redis.status === 'end') return undefined;
  return new Promise((resolve) => {
    redis.once('end', resolve);
    redis.disconnect();
  });
}
