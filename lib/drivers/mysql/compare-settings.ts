import type mysql from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { compareTls } from '../../orms/common/compare-tls.js';
import type { Comparison, Settings } from '../../orms/common/settings-check.js';
import { settingsInUrl } from '../../sql/factory/connection-url.js';
import { coreOf } from './core-connection.js';
import { mysqlDriver } from './mysql-driver.js';
import { valueSettingsIn } from './pool-connection.js';

interface Config extends Settings {
  ssl: mysql.SslOptions | false;
  clientFlags: number;
}

/** Compares what an ORM gave `createPool()` with one of the pool's connections. */
export function compareMysqlSettings(settings: Settings, connection: Connection): Comparison {
  const actual = coreOf(connection).config as unknown as Config;
  const wanted = resolve(settings);
  const applied = valueSettingsIn(settings) ?? {};
  const inUrl = typeof settings.uri === 'string' ? settingsInUrl(settings.uri) : undefined;

  const differs = (name: string) => {
    if (name === 'flags') {
      const changed = wanted.clientFlags ^ resolve({ ...wanted.given, flags: '' }).clientFlags;
      return ((wanted.clientFlags ^ actual.clientFlags) & changed) !== 0;
    }
    const field = name === 'charset' ? 'charsetNumber' : name;
    // What mysql2 does not know would have had no effect.
    return wanted[field] !== undefined && textOf(wanted[field]) !== textOf(actual[field]);
  };
  const names = Object.keys({ ...settings, ...inUrl }).filter(
    (name) => name !== 'ssl' && !(name in applied),
  );
  const checksName = ({ ssl }: Config) => Boolean(ssl && ssl.verifyIdentity);
  const tls = compareTls(wanted.ssl, actual.ssl, () => !checksName(wanted) || checksName(actual));
  return { lacks: tls.lacks, differing: [...names.filter(differs), ...tls.differing] };
}

/** mysql2 alone knows how a URL and the settings add up. It writes into what it is given. */
function resolve(settings: Settings): Config & { given: Settings } {
  const { ConnectionConfig } = mysqlDriver.load() as unknown as {
    ConnectionConfig: new (settings: Settings) => Config;
  };
  const { ssl } = settings;
  const copy = {
    ...settings,
    ssl: ssl === true || typeof ssl === 'object' ? { ...Object(ssl) } : ssl,
  };
  return Object.assign(new ConnectionConfig(copy), { given: settings });
}

function textOf(value: unknown): unknown {
  return typeof value === 'function' ? value : JSON.stringify(value);
}
