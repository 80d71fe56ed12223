// The parts of TypeORM 0.3 and 1 that are used here, so that it need not be installed.

export interface QueryRunner {
  isTransactionActive: boolean;
  isReleased: boolean;
  databaseConnection?: unknown;
  databaseConnectionPromise?: unknown;
  broadcaster: Record<`broadcast${string}Event`, (...args: unknown[]) => unknown> & {
    broadcast(event: string, ...args: unknown[]): Promise<void>;
  };
  startTransaction(isolation?: string): Promise<void>;
  release(): Promise<void>;
}

export interface SelectQueryBuilder {
  expressionMap: { lockMode?: string };
  executeEntitiesAndRawResults(this: SelectQueryBuilder, runner: QueryRunner): Promise<unknown>;
}

export interface CacheEntry {
  identifier?: string;
  query?: string;
}

export interface QueryResultCache {
  getFromCache(entry: CacheEntry, ...rest: unknown[]): Promise<unknown>;
  storeInCache(entry: CacheEntry, ...rest: unknown[]): Promise<void>;
  remove(identifiers: string[], ...rest: unknown[]): Promise<void>;
}

type Persist = (this: EntityManager, ...args: unknown[]) => Promise<unknown>;

export interface EntityManager extends Record<
  'save' | 'remove' | 'softRemove' | 'recover',
  Persist
> {
  /** TypeORM 1's name for `connection`. */
  dataSource?: DataSource;
  connection: DataSource;
}

export interface DataSource {
  options: { driver?: unknown; isolationLevel?: string | undefined };
  driver: { createQueryRunner(mode: string): QueryRunner };
  subscribers: unknown[];
  queryResultCache?: QueryResultCache;
  manager: EntityManager;
  createQueryRunner(mode?: string): QueryRunner;
  defaultReplicationModeForReads?(): string;
  createQueryBuilder(): SelectQueryBuilder;
}
