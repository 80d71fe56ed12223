import { checkServerIdentity, type ConnectionOptions, type TLSSocket } from 'node:tls';
import type { Client, ClientConfig } from 'pg';
import { compareTls } from '../../orms/common/compare-tls.js';
import type { Comparison, Settings } from '../../orms/common/settings-check.js';
import { settingsInUrl } from '../../sql/factory/connection-url.js';
import { parametersOf } from './client-internals.js';
import { pgDriver } from './pg-driver.js';

/** The drop-in applies the first three, and the others are compared in parts. */
const SKIPPED = ['types', 'onConnect', 'verify', 'connectionString', 'ssl'];
/** These have an effect, but leave nothing on a client to compare. */
const OPAQUE = ['stream', 'Client', 'log', 'allowExitOnIdle'];
const PARAMETERS: Record<string, string | undefined> = {
  keepAlive: 'keepalives',
  keepAliveInitialDelayMillis: 'keepalives_idle',
};

/** Compares what an ORM gave `new pg.Pool()` with one of the pool's connections. */
export function comparePgSettings(settings: Settings, actual: Client): Comparison {
  // It is never connected: pg alone knows how a URL, the settings and the environment add up.
  const wanted = new (pgDriver.load().Client)({ ...settings, stream: undefined } as ClientConfig);
  const { connectionString } = settings as ClientConfig;
  const inUrl = connectionString ? settingsInUrl(connectionString) : undefined;

  const differs = (name: string) => {
    if (OPAQUE.includes(name)) return Boolean(settings[name]);
    const value = valueOf(wanted, name);
    // What pg does not know would have had no effect.
    return value !== undefined && String(value || '') !== String(valueOf(actual, name) || '');
  };
  const names = Object.keys({ ...settings, ...inUrl }).filter((name) => !SKIPPED.includes(name));
  const tls = compareTls(parametersOf(wanted).ssl, parametersOf(actual).ssl, () =>
    passesNameCheck(wanted, actual),
  );
  return { lacks: tls.lacks, differing: [...names.filter(differs), ...tls.differing] };
}

function valueOf(client: Client, name: string): string | undefined {
  const parameters = parametersOf(client) as Record<string, string | undefined>;
  return parameters[PARAMETERS[name] ?? name] ?? (Reflect.get(client, name) as string | undefined);
}

/** Runs the ORM's check of the server's name, if the connection was opened with another. */
function passesNameCheck(wanted: Client, actual: Client): boolean {
  const [theirs, ours] = [wanted, actual].map(
    (client) =>
      (Object(parametersOf(client).ssl) as ConnectionOptions).checkServerIdentity ??
      checkServerIdentity,
  );
  const socket = actual.connection.stream as TLSSocket;
  return theirs === ours || !theirs!(actual.host, socket.getPeerCertificate(true));
}
