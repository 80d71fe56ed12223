import QueryStream from 'pg-query-stream';

export const STREAMED_ROWS = 4;

/** The SQL of the trees that differs between servers. */
export interface Dialect {
  /** Only PostgreSQL has tenants, `asPgPool()` and streams on a handle. */
  isPostgres: boolean;
  insert(id: number): string;
  /** `client` is a handle or a drop-in's client. */
  stream(client): AsyncIterable<unknown>;
  /** Texts that would end a transaction, and do not start by saying so. */
  hiddenEnds: string[];
  /** DDL that fails, and yet commits. */
  failedDdl?: string;
}

export const postgresDialect = (table: string): Dialect => ({
  isPostgres: true,
  insert: (id) =>
    `INSERT INTO ${table} (id, n) VALUES (${id}, nullif(current_setting('app.tenant', true), '')::int)`,
  stream: (client) =>
    client.query(
      new QueryStream(`SELECT n FROM generate_series(1, ${STREAMED_ROWS}) n`, [], { batchSize: 1 }),
    ),
  hiddenEnds: ['/* a /* b */ c */ COMMIT', '/* a /* b */ c */ ROLLBACK', 'SELECT 1; COMMIT'],
});

/** The schema needs a procedure `rolls_back`. Its table `missing` has no lock to wait for. */
export const mysqlDialect = (table: string, schema: string): Dialect => ({
  isPostgres: false,
  insert: (id) => `INSERT INTO ${table} (id, n) VALUES (${id}, NULL)`,
  stream: (client) =>
    client.connection
      .query(Array.from({ length: STREAMED_ROWS }, (_, n) => `SELECT ${n}`).join(' UNION '))
      .stream({ highWaterMark: 1 }),
  hiddenEnds: [
    `ANALYZE TABLE ${schema}.missing`,
    `CHECK TABLE ${schema}.missing`,
    `-- job\nCALL ${schema}.rolls_back()`,
  ],
  failedDdl: `DROP TABLE ${schema}.missing`,
});
