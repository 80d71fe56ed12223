import type { ConnectionOptions } from 'node:tls';
import type { Client, ClientConfig } from 'pg';
import { flag } from '../../core/config/value-types.js';
import { settingsInUrl } from '../../sql/factory/connection-url.js';
import type { ConfigFormat } from '../../sql/factory/driver-config.js';
import { parametersOf } from './client-internals.js';

export const POSTGRES_FORMAT: ConfigFormat = {
  factoryName: 'postgresFactory',
  urlOption: 'connectionString',
  // pg also takes the directory of a Unix socket.
  urlPattern: /^([\w+]+:\/|\/)/,
  urlExample: 'postgres://user@host:5432/database',
  addresses: ['host', 'stream'],
  defaulted: ['database'],
  variables: ['PGHOST', 'PGPORT', 'PGUSER', 'PGDATABASE'],
  flags: ['ssl', 'keepAlive', 'binary', 'pipeline', 'enableChannelBinding'],
  durations: [
    'statement_timeout',
    'query_timeout',
    'lock_timeout',
    'idle_in_transaction_session_timeout',
    'connectionTimeoutMillis',
    'keepAliveInitialDelayMillis',
  ],
  overrides: (name) => name === 'ssl',
};

const URL_PARTS = ['user', 'password', 'host', 'port', 'database'] as const;

/**
 * Joins a connection string and the settings beside it. pg alone would let the string win even
 * where it says nothing, and so drop a password, a port or a certificate authority.
 */
export function toClientConfig(
  config: ClientConfig,
  newClient: (config: ClientConfig) => Client,
): ClientConfig {
  const { connectionString, ...own } = config;
  if (connectionString === undefined) return { ...own, ssl: readSsl(own.ssl) };

  const parameters = parametersOf(newClient(config));
  const inUrl = settingsInUrl(connectionString);
  const parts = URL_PARTS.map((name) => [
    name,
    own[name] ?? (!inUrl || name in inUrl ? parameters[name] : undefined),
  ]);
  const ssl = joinSsl(readSsl(parameters.ssl), readSsl(own.ssl));
  return { ...own, ...parameters, ...Object.fromEntries(parts), ssl } as ClientConfig;
}

/** pg takes any text for an object, and throws from the socket's listener. */
function readSsl(ssl: unknown): ClientConfig['ssl'] {
  if (typeof ssl !== 'string') return ssl as ClientConfig['ssl'];
  const mode = ssl.trim().toLowerCase();
  if (mode === 'no-verify') return { rejectUnauthorized: false };
  if (mode === 'disable' || mode === '') return false;
  const isOn = ['require', 'verify-ca', 'verify-full'].includes(mode) || flag.parse(mode);
  if (isOn !== undefined) return isOn;
  throw new TypeError('The ssl setting of postgresFactory must be true, false or TLS options.');
}

function joinSsl(fromUrl: ClientConfig['ssl'], own: ClientConfig['ssl']): ClientConfig['ssl'] {
  if (own === undefined || own === fromUrl) return fromUrl;
  if (!own !== !fromUrl) {
    throw new TypeError(
      'postgresFactory was given a URL and an ssl setting that disagree on whether to use TLS.',
    );
  }
  return { ...tlsOptionsOf(fromUrl), ...tlsOptionsOf(own) };
}

/** pg hides the key from enumeration. */
function tlsOptionsOf(ssl: ClientConfig['ssl']): ConnectionOptions {
  return typeof ssl === 'object' ? { ...ssl, ...(ssl.key && { key: ssl.key }) } : {};
}
