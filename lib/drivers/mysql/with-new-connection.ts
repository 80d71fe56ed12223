import { once } from 'node:events';
import type { ConnectionOptions } from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { abortable } from '../../core/utils/abortable.js';
import { scrubCredentials } from '../../sql/factory/connection-url.js';
import { untraced } from '../../sql/factory/untraced.js';
import { toConnectionOptions } from './connection-config.js';
import type { CoreConnection } from './core-connection.js';
import { mysqlDriver } from './mysql-driver.js';
import type { MysqlConfig } from './mysql-factory-options.interface.js';

/** Connects and runs `first`. If either fails or `signal` aborts, no socket is left open. */
export async function withNewConnection<R>(
  config: MysqlConfig,
  signal: AbortSignal,
  first: (connection: Connection) => Promise<R>,
): Promise<R> {
  // The promise API gives no way to reach a socket that is still connecting.
  const mysql = mysqlDriver.load();
  signal.throwIfAborted();

  let options: ConnectionOptions | undefined;
  let core: CoreConnection | undefined;
  try {
    options = await abortable(signal, toConnectionOptions(config), () => {});
    core = mysql.createConnection(options) as CoreConnection;
    core.on('error', () => {});
    const connection = core.promise();
    const ready = once(core, 'connect').then(() => untraced(() => first(connection)));
    return await abortable(signal, ready, () => {});
  } catch (error) {
    core?.destroy();
    core?.stream.destroy();
    const { uri, password, password1, password2, password3 } = options ?? config;
    throw scrubCredentials(error, uri, [password, password1, password2, password3]);
  }
}
