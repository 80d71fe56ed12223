import type { EventEmitter } from 'node:events';
import type pg from 'pg';
import { CONNECTION } from '../../sql/drop-in/as-client.js';

type Listener = (...args: unknown[]) => void;
type Connected = (error: unknown, client: EventEmitter | undefined, release: unknown) => void;

/**
 * TypeORM's `logNotifications` listens on the first client that it checks out, and then releases it. A
 * checkout's listeners end with it, so that client's go on the connections themselves.
 */
export function keepingMessageListeners(Base: typeof pg.Pool): typeof pg.Pool {
  return class Pool extends Base {
    constructor(config?: pg.PoolConfig) {
      super(config);
      const connect = this.connect.bind(this) as (callback?: Connected) => unknown;
      let checkouts = 0;
      const connectFirst = (callback?: Connected) => {
        if (++checkouts > 1 || !callback) return connect(callback);
        return connect((error, client, release) => {
          if (client) divertListeners(client, this);
          callback(error, client, release);
        });
      };
      Object.assign(this, { connect: connectFirst });
    }
  };
}

function divertListeners(client: EventEmitter, pool: pg.Pool): void {
  const on = client.on.bind(client);
  client.on = (event: string, listener: Listener) => {
    if (event !== 'notice' && event !== 'notification') return on(event, listener);
    // The first client's connection may be announced as well.
    const listenTo = (each: EventEmitter) => each.off(event, listener).on(event, listener);
    listenTo(Reflect.get(client, CONNECTION) as EventEmitter);
    pool.on('connect', listenTo);
    return client;
  };
}
