import type { ConnectionOptions } from 'mysql2';
import { flag } from '../../core/config/value-types.js';
import { settingsInUrl } from '../../sql/factory/connection-url.js';
import type { ConfigFormat } from '../../sql/factory/driver-config.js';
import type { MysqlConfig } from './mysql-factory-options.interface.js';

export const MYSQL_FORMAT: ConfigFormat = {
  factoryName: 'mysqlFactory',
  urlOption: 'uri',
  urlPattern: /^[\w+]+:\/\//,
  urlExample: 'mysql://user@host:3306/database',
  addresses: ['host', 'socketPath', 'stream'],
  defaulted: [],
  variables: [],
  flags: [
    'ssl',
    'bigNumberStrings',
    'compress',
    'dateStrings',
    'decimalNumbers',
    'enableKeepAlive',
    'insecureAuth',
    'multipleStatements',
    'namedPlaceholders',
    'rowsAsArray',
    'supportBigNumbers',
  ],
  durations: ['connectTimeout', 'keepAliveInitialDelay'],
  // As in mysql2, but a default host beside a URL must not lead to another server.
  overrides: (name, value) => Boolean(value) && name !== 'host' && name !== 'port',
};

/** What mysql2 ignores in a URL's query. */
const URL_PARTS = ['user', 'password', 'host', 'port', 'database'];
/** Other drivers' ways to ask for TLS, after which mysql2 would connect without it. */
const TLS_PARAMETERS = ['sslmode', 'ssl-mode', 'sslMode', 'sslaccept', 'useSSL'];

/** The settings for one new connection. They are a copy, because mysql2 writes into them. */
export async function toConnectionOptions(config: MysqlConfig): Promise<ConnectionOptions> {
  const inUrl = (config.uri && settingsInUrl(config.uri)) || {};
  const parts = Object.entries(inUrl).filter(([name]) => URL_PARTS.includes(name));
  const options = { ...Object.fromEntries(parts), ...config } as Record<string, unknown>;

  if (typeof config.password === 'function') {
    options.password = await config.password();
    if (typeof options.password !== 'string') {
      throw new TypeError('The password function of mysqlFactory must give a string.');
    }
  }

  const ssl = config.ssl ?? inUrl.ssl;
  if (typeof ssl === 'object') options.ssl = { ...ssl };
  else if (flag.parse(ssl)) options.ssl = {};

  const ignored = TLS_PARAMETERS.find((name) =>
    /^(req|verify|strict|true)/i.test(inUrl[name] ?? ''),
  );
  if (ignored && ssl === undefined) {
    throw new TypeError(
      `mysql2 ignores ${ignored} in a URL, and would connect without TLS. Give mysqlFactory an ssl setting.`,
    );
  }
  return options;
}
