import { OrmLink } from '../common/orm-link.js';
import { withProperty } from '../common/with-property.js';
import { keepOnPrimary } from './primary-reads.js';
import { keepTenantsApart } from './result-cache.js';
import { deferTransactionEvents } from './transaction-events.js';
import type { DataSource, QueryRunner, SelectQueryBuilder } from './typeorm.interface.js';

const links = new WeakMap<QueryRunner, OrmLink>();
/** The data sources that are bound, and the query builders' prototypes that allow locks. */
const bound = new WeakSet<object>();

/**
 * Tells a TypeORM `DataSource` of the pool's transactions, and returns it. Row locks then work inside
 * `@Transactional()`, subscribers hear of the real commit, and cached results stay with their tenant.
 * Its `driver` option must come from `createPgDriver()` or `createMysqlDriver()`.
 *
 * ```ts
 * dataSourceFactory: async (options) => bindDataSource(new DataSource(options))
 * ```
 */
export function bindDataSource<Source extends { options: object }>(dataSource: Source): Source {
  const source = dataSource as unknown as DataSource;
  const link = OrmLink.require(
    (source as Partial<DataSource> | undefined)?.options?.driver,
    'bindDataSource() needs a DataSource whose driver option comes from createPgDriver() or createMysqlDriver()',
  );
  if (bound.has(source)) return dataSource;
  const { driver, options, queryResultCache } = source;
  if (options.isolationLevel) link.setDefaultIsolation(options.isolationLevel);
  bound.add(source);

  const createQueryRunner = driver.createQueryRunner.bind(driver);
  driver.createQueryRunner = (mode) => {
    const runner = createQueryRunner(mode);
    links.set(runner, link);
    if (options.isolationLevel) joinAtAnyIsolation(runner, source, link);
    if (source.subscribers.length > 0) deferTransactionEvents(runner, link);
    return runner;
  };
  allowLocks(Object.getPrototypeOf(source.createQueryBuilder()) as SelectQueryBuilder);
  keepOnPrimary(source, link.pool);
  if (queryResultCache) keepTenantsApart(queryResultCache, link);
  return dataSource;
}

/** The option is a default, which gives way to the level of the transaction that is joined. */
function joinAtAnyIsolation(runner: QueryRunner, { options }: DataSource, link: OrmLink): void {
  const start = runner.startTransaction.bind(runner);
  runner.startTransaction = (isolation) =>
    link.transaction()
      ? withProperty(options, 'isolationLevel', undefined, () => start(isolation))
      : start(isolation);
}

/**
 * On the prototype, as builders clone themselves. The runner is active only for the lock's check:
 * otherwise `save()` would begin no transaction, and its subscribers would hear of none.
 */
function allowLocks(builder: SelectQueryBuilder): void {
  if (bound.has(builder)) return;
  bound.add(builder);
  // oxlint-disable-next-line typescript/unbound-method -- it is called on each builder
  const execute = builder.executeEntitiesAndRawResults;
  builder.executeEntitiesAndRawResults = function (runner) {
    return this.expressionMap.lockMode && links.get(runner)?.transaction()
      ? withProperty(runner, 'isTransactionActive', true, () => execute.call(this, runner))
      : execute.call(this, runner);
  };
}
