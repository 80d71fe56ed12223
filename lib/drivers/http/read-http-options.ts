import type { Client } from 'undici';
import { readSettings, throwingFaults } from '../../core/config/read-settings.js';
import {
  anything,
  count,
  flag,
  matching,
  millis,
  record,
  string,
  type ValueType,
} from '../../core/config/value-types.js';
import type { HttpFactoryOptions } from './http-factory-options.interface.js';

export interface HttpSettings extends Omit<Client.Options, 'tls'> {
  tls?: object;
  queueTimeout?: number;
}

const off: ValueType<false> = {
  allowed: 'false, since an HTTP/2 connection is shared and not lent',
  parse: (value) => (flag.parse(value) === false ? false : undefined),
};

/** What a Client takes in undici 6, 7 or 8. It would ignore a misspelt name without a word. */
const OPTION_TYPES = new Map<string, ValueType>(
  Object.entries({
    queueTimeout: millis(0),
    headersTimeout: millis(0),
    bodyTimeout: millis(0),
    connectTimeout: millis(0),
    keepAliveTimeout: millis(1),
    keepAliveMaxTimeout: millis(1),
    keepAliveTimeoutThreshold: millis(0),
    autoSelectFamilyAttemptTimeout: millis(0),
    maxHeaderSize: count(1),
    maxResponseSize: count(0, 'no limit'),
    maxRequestsPerClient: count(0),
    maxCachedSessions: count(0),
    maxRedirections: count(0),
    pipelining: count(0),
    strictContentLength: flag,
    autoSelectFamily: flag,
    useMilo: flag,
    socketPath: string,
    localAddress: string,
    connect: matching(
      'an object or a function',
      (value) => typeof value === 'function' || !!record.parse(value),
    ),
    tls: record,
    interceptors: record,
    webSocket: record,
    eventSource: record,
    allowH2: off,
    useH2c: off,
    // These do nothing without HTTP/2.
    h2Options: anything,
    maxConcurrentStreams: anything,
    initialWindowSize: anything,
    connectionWindowSize: anything,
    pingInterval: anything,
  }),
);

export function readHttpOptions(options: HttpFactoryOptions | undefined): HttpSettings {
  return throwingFaults(undefined, (faults) => {
    if (typeof options === 'string' || options instanceof URL) {
      faults.push('httpFactory() takes no URL. The origin is the key of each borrow');
      return {};
    }
    const { connections, ...rest } = Object(options) as { connections?: unknown };
    if (connections !== undefined) {
      faults.push('httpFactory() has no "connections". Use maxTotalPerKey in the config');
    }
    const given = record.parse(options) ? rest : options;
    return readSettings(OPTION_TYPES, given, faults, 'httpFactory');
  });
}
