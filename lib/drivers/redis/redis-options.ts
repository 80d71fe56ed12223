import type { RedisOptions } from 'ioredis';
import {
  flag,
  integer,
  isUnset,
  matching,
  record,
  type ValueType,
} from '../../core/config/value-types.js';

/** The options of ioredis, but the password may be a function. */
export interface RedisConnectionOptions extends Omit<RedisOptions, 'password' | 'port' | 'db'> {
  port?: number | string | undefined;
  db?: number | string | undefined;
  /** A function is called for each new connection, as a token that expires needs. */
  password?: string | (() => string | Promise<string>) | undefined;
}

const port: ValueType = {
  allowed: 'a number from 1 to 65535',
  parse(value) {
    const number = integer.parse(value) ?? 0;
    return number >= 1 && number <= 65_535 ? number : undefined;
  },
};

const host: ValueType = {
  allowed: 'a host name. Give the URL itself as the target, not as an option',
  parse: (value) =>
    typeof value === 'string' && !/@|:\/\//.test(value) ? value.trim() : undefined,
};

const tls: ValueType = {
  allowed: "true, false or Node's TLS options",
  parse: (value) =>
    typeof value === 'object' || /^RedisCloud/.test(value as string) ? value : flag.parse(value),
};

/** ioredis checks these only for being numbers, and ignores them otherwise. */
const number: ValueType = {
  allowed: 'a number',
  parse(value) {
    if (typeof value !== 'number') return integer.parse(value);
    return Number.isNaN(value) ? undefined : value;
  },
};

const sentinels = matching(
  'a list in which each sentinel has a host or a port, and no host is unset',
  (value) =>
    Array.isArray(value) &&
    value.length > 0 &&
    value.every((one) => record.parse(one) && ('host' in one ? !isUnset(one.host) : one.port)),
);

const all = (type: ValueType, names: string[]) => names.map((name) => [name, type] as const);

/** From a URL or a variable these come as text, where "false" would count as true. */
const TYPES = new Map<string, ValueType>([
  ...Object.entries({ host, port, tls, sentinels }),
  ...all(number, ['db', 'family', 'protocol', 'keepAlive', 'sentinelMaxConnections']),
  ...all(number, ['connectTimeout', 'commandTimeout', 'socketTimeout', 'sentinelCommandTimeout']),
  ...all(number, ['blockingTimeout', 'blockingTimeoutGrace', 'maxLoadingRetryTime']),
  ...all(flag, ['enableReadyCheck', 'enableOfflineQueue', 'noDelay', 'readOnly', 'stringNumbers']),
  ...all(flag, ['disableClientInfo', 'showFriendlyErrorStack', 'monitor']),
  ...all(flag, ['enableTLSForSentinelMode', 'updateSentinels', 'failoverDetector']),
]);

/** What other clients call an option. ioredis would ignore these, and connect without them. */
const OTHER_CLIENTS_NAMES = new Map([
  ...['url', 'uri', 'connectionString'].map((name) => [name, 'the URL itself'] as const),
  ['socket', '"host", "port" and "tls"'],
  ['hostname', '"host"'],
  ['user', '"username"'],
  ['pass', '"password"'],
  ['auth_pass', '"password"'],
  ['database', '"db"'],
  ['ssl', '"tls"'],
]);

/** Leaves out the options that are unset, and parses the rest. No message shows a value. */
export function readOptions(given: object | undefined): RedisConnectionOptions {
  if (given !== undefined && given !== null && (!record.parse(given) || 'then' in given)) {
    throw new TypeError('The Redis options must be an object.');
  }
  const options: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(given ?? {})) {
    const advice = OTHER_CLIENTS_NAMES.get(name);
    if (advice) throw new TypeError(`ioredis has no "${name}" option. Give ${advice} instead.`);

    const type = TYPES.get(name);
    // For some options, such as sentinelRetryStrategy, null is a choice.
    if (value === null && /Strategy$|^maxRetries|^keepAlive$/.test(name)) options[name] = null;
    if (isUnset(value)) continue;

    options[name] = type ? type.parse(value) : value;
    if (options[name] === undefined) {
      throw new TypeError(`The Redis option "${name}" must be ${type!.allowed}.`);
    }
  }
  return options;
}
