import type { Connections, OrmLink } from '../common/orm-link.js';
import type { OuterTransaction } from '../common/outer-transaction.js';
import { asReplicaRead, rotate, warnUnlessReplicated } from '../common/replica-reads.js';
import { checkPoolSettings, type Settings, warnIgnored } from '../common/settings-check.js';
import type { Config, Sequelize, SequelizeDialect, SequelizeHooks } from './sequelize.interface.js';

const DEFAULT_PORTS = { postgres: 5432, mysql: 3306 };

/** The transaction that each client joined when it was checked out. */
const joined = new WeakMap<object, OuterTransaction>();

/** Sequelize has no option for a pool, but runs one of these hooks before it first uses its own. */
export function sequelizeHooks(link: OrmLink, dialect: SequelizeDialect): SequelizeHooks {
  const attached = new WeakSet<Sequelize>();

  function attach(this: Sequelize): void {
    if (attached.has(this)) return;
    const { database } = link.driver;
    if (this.options.dialect !== database)
      throw new TypeError(`createSequelizeHooks needs the ${database} dialect.`);
    if (this.options.replication) beginReadOnly(this);
    if (!this.connectionManager.config.keepDefaultTimezone)
      link.claim('timezone', this.options.timezone);
    joinAtAnyIsolation(this, link);
    replacePool(this, link, dialect, attach);
    deferAfterCommit(this);
    attached.add(this);
  }

  return { beforeDefine: attach, beforeConnect: attach, beforePoolAcquire: attach };
}

function replacePool(
  sequelize: Sequelize,
  link: OrmLink,
  dialect: SequelizeDialect,
  ownHook: unknown,
): void {
  const manager = sequelize.connectionManager;
  let connections: Connections | undefined;
  /** One for each entry of `replication.read`, whose settings are checked like any others. */
  let readers: Connections[] = [];

  function settingsOf(config: Config): Settings {
    const { host, port, username: user, password, database } = config;
    const address = {
      // Sequelize fills these two in.
      host: host === 'localhost' ? undefined : host,
      port: Number(port) === DEFAULT_PORTS[link.driver.database] ? undefined : port,
    };
    return { ...address, user, password, database, ...dialect.settings(sequelize, config) };
  }

  function open(config: Config): Connections {
    warnOfIgnored(sequelize, link, ownHook);
    readers = (manager.config.replication?.read ?? []).map((each) =>
      link.driver.open(settingsOf(each)),
    );
    if (readers.length > 0) warnUnlessReplicated(link.pool, 'replication.read');
    return link.open(settingsOf(config), async (connection) => {
      await dialect.setUp(sequelize, config, connection);
      await sequelize.runHooks('afterConnect', connection, config);
    });
  }

  async function acquire(queryType?: string, useMaster?: boolean): Promise<object> {
    const config = manager.config.replication?.write ?? manager.config;
    // The app's hook may add settings, TLS among them.
    if (!connections) await sequelize.runHooks('beforeConnect', config);
    connections ??= open(config);
    const reader = queryType === 'SELECT' && !useMaster ? rotate(readers) : undefined;
    const client = await (reader
      ? asReplicaRead(link.pool, () => reader.acquire())
      : connections.acquire());
    try {
      const transaction = link.transaction();
      if (transaction) joined.set(client, transaction);
      await dialect.prepare?.(sequelize, client);
      return client;
    } catch (error) {
      connections.release(client);
      throw error;
    }
  }

  // These two are used once, to ask the server for its version.
  manager.connect = (config) => (connections ??= open(config)).acquire();
  manager._disconnect = (client) => connections!.release(client);
  manager.pool = {
    acquire,
    release: (client: object) => connections!.release(client),
    destroy: (client: object) => connections!.release(client, true),
    drain: () => Promise.all([connections, ...readers].map(async (each) => each?.end())),
    destroyAllNow() {},
  };
}

function warnOfIgnored({ options }: Sequelize, { pool }: OrmLink, ownHook: unknown): void {
  const hasHook = (name: string) => options.hooks[name]?.some((hook) => hook !== ownHook);
  checkPoolSettings(pool, options.pool ?? {});
  if (hasHook('beforeConnect'))
    warnIgnored(pool, 'beforeConnect', 'Give the factory its settings, or a password function.');
  for (const name of ['beforeDisconnect', 'afterDisconnect'].filter(hasHook))
    warnIgnored(pool, name, "Listen to the pool's destroy event.");
}

/** Sequelize sends a `readOnly` transaction to a replica, but begins it as one that may write. */
function beginReadOnly(sequelize: Sequelize): void {
  const generator = sequelize.getQueryInterface().queryGenerator;
  const usual = generator.startTransactionQuery.bind(generator);
  generator.startTransactionQuery = (transaction) =>
    transaction.options.readOnly && !transaction.parent
      ? 'START TRANSACTION READ ONLY;'
      : usual(transaction);
}

/** The option is a default, which gives way to the level of the transaction that is joined. */
function joinAtAnyIsolation(sequelize: Sequelize, link: OrmLink): void {
  if (!sequelize.options.isolationLevel) return;
  link.setDefaultIsolation(sequelize.options.isolationLevel);
  const begin = sequelize.transaction.bind(sequelize);
  sequelize.transaction = (...args) => {
    if (!link.transaction()) return begin(...args);
    const [options, work] = typeof args[0] === 'function' ? [{}, args[0]] : args;
    return begin({ isolationLevel: null, ...(options as object) }, work);
  };
}

/** A transaction that joined commits nothing, so its `afterCommit()` hooks wait for the real commit. */
function deferAfterCommit(sequelize: Sequelize): void {
  const queries = sequelize.getQueryInterface();
  const commit = queries.commitTransaction.bind(queries);
  queries.commitTransaction = async (transaction, options) => {
    const outer = joined.get(transaction.connection);
    // Taken first, since Sequelize calls them even if the commit fails.
    const hooks = outer ? transaction._afterCommitHooks.splice(0) : [];
    const result = await commit(transaction, options);
    if (hooks.length === 0) return result;
    outer!.afterCommit(async () => {
      for (const hook of hooks) await hook.call(transaction, transaction);
    });
    return result;
  };
}
