import { once } from 'node:events';
import type { ConnectionOptions } from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { abortable } from '../common/abortable.js';
import { scrubCredentials } from '../sql/driver-config.js';
import type { CoreConnection } from './core-connection.js';
import { mysqlDriver } from './mysql-driver.js';

/** Connects and runs `first`. If either fails or `signal` aborts, no socket is left open. */
export async function withNewConnection<R>(
  config: ConnectionOptions,
  signal: AbortSignal,
  first: (connection: Connection) => Promise<R>,
): Promise<R> {
  // The promise API gives no way to reach a socket that is still connecting.
  const mysql = mysqlDriver.load();
  signal.throwIfAborted();

  let core: CoreConnection | undefined;
  try {
    // A copy, because mysql2 writes the parts of `uri` into the object it is given.
    core = mysql.createConnection({ ...config }) as CoreConnection;
    core.on('error', () => {});
    const connection = core.promise();
    const ready = once(core, 'connect').then(() => first(connection));
    return await abortable(signal, ready, () => {});
  } catch (error) {
    core?.destroy();
    core?.stream.destroy();
    const { uri, password, password1, password2, password3 } = config;
    throw scrubCredentials(error, uri, [password, password1, password2, password3]);
  }
}
