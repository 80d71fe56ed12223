import { EventEmitter } from 'node:events';
import type pg from 'pg';

type Callback = (error?: unknown) => void;

/**
 * Prisma's adapter tells a pool by `instanceof`. If it has a copy of pg of its own, it takes the drop-in
 * for settings, and makes a `pg.Pool` of those, which would connect to pg's default server. With these
 * properties among the settings, each checkout of that pool is one checkout of the drop-in.
 */
export function settingsForOtherPg(dropIn: pg.Pool): object {
  class Client extends EventEmitter {
    private client: pg.PoolClient | undefined = undefined;
    private readonly onError = (error: Error) => this.emit('error', error);

    connect(callback?: Callback): Promise<void> | void {
      const connected = dropIn.connect().then((client) => void (this.client = client));
      return callback ? void connected.then(() => callback(), callback) : connected;
    }

    query(...args: unknown[]): unknown {
      // That pool's own query() passes a callback, which hears of a lost connection too.
      if (typeof args.at(-1) !== 'function')
        this.client!.off('error', this.onError).on('error', this.onError);
      return this.client!.query(...(args as [string]));
    }

    end(callback?: Callback): void {
      this.client?.release();
      this.client = undefined;
      callback?.();
    }
  }
  // That pool must keep no client and no queue, or a statement would leave its caller's context.
  return { Client, max: Infinity, maxUses: 1 };
}
