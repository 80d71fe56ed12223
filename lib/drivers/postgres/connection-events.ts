import { promisify } from 'node:util';
import type pg from 'pg';
import { DataSource } from '../../sql/data-source.js';
import type { DropIn } from '../../sql/drop-in/drop-in.js';

/** The settings of `pg.Pool` that it calls for each new connection. */
interface ConnectHooks {
  onConnect?(this: void, client: pg.Client): unknown;
  verify?(this: void, client: pg.Client, done: (error?: unknown) => void): void;
}

/** Has `face` tell of the pool's connections as `pg.Pool` does, from when somebody listens. */
export function emitConnectionEvents(face: pg.Pool, dropIn: DropIn, hooks: ConnectHooks): void {
  const { onConnect, verify } = hooks;

  async function greet(object: object): Promise<void> {
    const client = object as pg.Client;
    if (onConnect) await onConnect(client);
    face.emit('connect', client);
    if (verify) await promisify(verify)(client);
  }

  function watchEnd(object: object): undefined {
    const client = object as pg.Client;
    let wasIdle = false;
    // Ahead of the factory's listener, which destroys it. One that is being destroyed has errors too.
    client.prependOnceListener('error', () => {
      wasIdle = DataSource.of(dropIn.pool).lenders.some(({ internals }) => {
        const isLent = internals.leases().some((lease) => lease.object === client);
        return !isLent && internals.objects().includes(client);
      });
    });
    client.once('error', (error) => {
      if (!wasIdle || face.ended || face.listenerCount('error') === 0) return;
      // Not enumerable, since the pool logs this error and a client holds credentials.
      Object.defineProperty(error, 'client', { value: client, configurable: true, writable: true });
      face.emit('error', error, client);
    });
    client.once('end', () => face.ended || face.emit('remove', client));
  }

  if (onConnect || verify) dropIn.onNewConnection(greet);
  face.on('newListener' as 'error', (event: unknown) => {
    if (event === 'connect') dropIn.onNewConnection(greet);
    if (event === 'error' || event === 'remove') dropIn.onEveryConnection(watchEnd);
  });
}
