import { PoolConfigError } from '../../core/index.js';
import type { OrmLink } from '../common/orm-link.js';
import type { Settings } from '../common/settings-check.js';
import { replacePool as replaceKnexPool } from '../knex/replace-pool.js';
import type { Connection, Driver } from './mikro-orm.interface.js';

type PgPool = Record<'connect' | 'query' | 'end', () => unknown>;

/** MikroORM 6 runs on Knex, and 7 on Kysely. */
export function replacePool({ connection, platform }: Driver, link: OrmLink): void {
  const url = new URL(connection.getDefaultClientUrl?.() ?? platform.getDefaultClientUrl!());
  const defaults = { host: url.hostname, port: Number(url.port), user: url.username };
  const refuse = (fault: string) => new PoolConfigError(link.pool.name, [fault]);
  if (!url.protocol.startsWith(link.driver.database))
    throw refuse(`it is a ${link.driver.database} pool, but MikroORM's driver is not`);

  const createKnex = connection.createKnexClient?.bind(connection);
  if (createKnex) {
    connection.createKnexClient = (type) => {
      const knex = createKnex(type);
      replaceKnexPool(knex.client, link, defaults);
      return knex;
    };
    return;
  }

  const given = connection.options.driverOptions;
  const driverOptions = Object(typeof given === 'function' ? given() : given) as object;
  if ('createDriver' in driverOptions || 'selectFrom' in driverOptions)
    throw refuse("a Kysely dialect in MikroORM's driverOptions would go round it. Leave that out");
  connection.options.driverOptions = driverOptions;
  replaceKyselyPool(connection, link, defaults);
}

function replaceKyselyPool(connection: Connection, link: OrmLink, defaults: Settings): void {
  const createDialect = connection.createKyselyDialect.bind(connection);
  let pool: object;
  connection.getNativeClient = () => connection.ensureConnection().then(() => pool);

  connection.createKyselyDialect = ({ onPoolCreated, ...overrides }) => {
    const settings = Object.entries(connection.mapOptions(overrides));
    const chosen = settings.filter(([name, value]) => value !== defaults[name]);
    pool = link.driver.open(Object.fromEntries(chosen)).pool;
    (onPoolCreated as ((pool: object) => void) | undefined)?.(pool);
    return link.driver.database === 'postgres' ? postgresDialect() : mysqlDialect();
  };

  /** Its own dialect has the cursor class and the hooks, so only the pool inside is diverted. */
  function postgresDialect() {
    const { connect, query, end } = pool as PgPool;
    const divert = (own: object) => Object.assign(own, { connect, query, end, Client: undefined });
    return createDialect({ onPoolCreated: divert });
  }

  /** Its own dialect hides its pool, which has not connected yet, and gives only the class. */
  async function mysqlDialect() {
    const own = await createDialect({ password: '', maxIdle: undefined });
    const hook = (name: string) => connection.options[name] ?? connection.config.get(name);
    return new (own.constructor as new (config: Settings) => object)({
      pool,
      onCreateConnection: hook('onCreateConnection'),
      onReserveConnection: hook('onReserveConnection'),
    });
  }
}
