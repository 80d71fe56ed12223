import net from 'node:net';
import mysql2 from 'mysql2';
import { createMysqlDriver } from 'nestjs-pool/mysql';
import { createPgDriver } from 'nestjs-pool/postgres';
import pg from 'pg';
import { type Driver, mysql, postgres } from '../integration/postgres-mysql.fixture.js';

/** How to make the same calls on a driver's own pool and on its drop-in. */
export interface Subject {
  driver: Driver;
  events: string[];
  connectEvent: string;
  /** Connection settings that report each socket. */
  source(url: string, onSocket: (socket: net.Socket) => void): object;
  own(source: object, max: number): any;
  dropIn(pool): any;
  connect(pool): Promise<any>;
  release(client, isBroken: boolean): void;
  idOf(client): number;
  databaseOf(client): string;
  rowsOf(result): unknown;
  counts(pool): { total: number; idle: number; waiting: number };
  /** What a connect listener does. */
  setUp(client): void;
  statements(table: string, n: number): Record<string, [method: string, ...args: unknown[]]>;
  /** Makes the statement called `prepared` stale. */
  migration(table: string): string[];
}

const types = {
  getTypeParser: (oid, format) =>
    oid === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(oid, format),
};

/** The listed difference: a drop-in keeps its connection after an error that is the statement's own. */
export const KEPT_AFTER = '23505';

class KeepingPool extends pg.Pool {
  _release(client, idleListener, error) {
    const reason = error?.code === KEPT_AFTER ? undefined : error;
    (pg.Pool.prototype as any)._release.call(this, client, idleListener, reason);
  }
}

export const onPostgres: Subject = {
  driver: postgres,
  events: ['acquire', 'release', 'remove', 'error'],
  connectEvent: 'connect',
  source: (connectionString, onSocket) => ({
    connectionString,
    stream() {
      const socket = new net.Socket();
      onSocket(socket);
      return socket;
    },
  }),
  // With no listener, pg.Pool ends the process when an idle connection dies.
  own: (source, max) =>
    new KeepingPool({ ...source, max, types, idleTimeoutMillis: 0 }).on('error', () => {}),
  dropIn: (pool) => new (createPgDriver(pool).Pool)({ types }),
  connect: (pool) => pool.connect(),
  release: (client, isBroken) => client.release(isBroken || undefined),
  idOf: (client) => client.processID,
  databaseOf: (client) => client.escapeIdentifier(client.connectionParameters.database),
  rowsOf: (result) =>
    [result].flat().map(({ command, rowCount, rows }) => [command, rowCount, rows]),
  counts: (pool) => ({ total: pool.totalCount, idle: pool.idleCount, waiting: pool.waitingCount }),
  setUp(client) {
    client.setTypeParser(pg.types.builtins.NUMERIC, (text) => `decimal ${text}`);
    client.query("SET TIME ZONE 'Asia/Tokyo'").catch(() => {});
  },
  statements: (table, n) => ({
    values: ['query', 'SELECT $1::int8 AS big, 1.5 AS exact, $2::jsonb AS doc', [n, { n }]],
    asArray: ['query', { text: 'SELECT $1::int', values: [n], rowMode: 'array' }],
    several: ['query', `SELECT ${n} AS a; SELECT 2 AS b`],
    empty: ['query', ''],
    insert: ['query', `INSERT INTO ${table} (id) VALUES ($1)`, [n]],
    read: ['query', `SELECT id, n FROM ${table} ORDER BY id`],
    prepared: [
      'query',
      { name: 'p', text: `SELECT count(*) FROM ${table} WHERE n = $1`, values: [n] },
    ],
    set: ['query', `SET app.n = ${n}`],
    show: ['query', "SELECT current_setting('app.n', true) AS n, current_setting('timezone') AS z"],
    missing: ['query', 'SELECT FROM no_such_table'],
    badValue: ['query', 'SELECT $1::text', 'no array'],
    timeout: ['query', { text: 'SELECT pg_sleep(0.3)', query_timeout: 20 }],
  }),
  migration: (table) => [`ALTER TABLE ${table} ALTER n TYPE text`],
};

const values = { supportBigNumbers: true, bigNumberStrings: true, dateStrings: true };

export const onMysql: Subject = {
  driver: mysql,
  events: ['acquire', 'release', 'enqueue'],
  connectEvent: 'connection',
  source: (uri, onSocket) => ({
    uri,
    stream() {
      const { hostname, port } = new URL(uri);
      const socket = net.connect(Number(port), hostname).setNoDelay();
      onSocket(socket);
      return socket;
    },
  }),
  own: (source, connectionLimit) => mysql2.createPool({ ...source, ...values, connectionLimit }),
  dropIn: (pool) => createMysqlDriver(pool).createPool(values),
  connect: (pool) =>
    new Promise((resolve, reject) =>
      pool.getConnection((error, connection) => (error ? reject(error) : resolve(connection))),
    ),
  release: (connection, isBroken) => (isBroken ? connection.destroy() : connection.release()),
  idOf: (connection) => connection.threadId,
  databaseOf: (connection) => connection.escapeId(connection.config.database),
  rowsOf: (result) => (Array.isArray(result) ? result : result.affectedRows),
  counts: (pool) => ({
    total: pool._allConnections.length,
    idle: pool._freeConnections.length,
    waiting: pool._connectionQueue.length,
  }),
  setUp: (connection) => void connection.query("SET time_zone = '+09:00'"),
  statements: (table, n) => ({
    values: ['query', "SELECT 9007199254740993 AS big, DATE '2020-01-02' AS day, ? AS n", [n]],
    asArray: ['query', { sql: 'SELECT ?', values: [n], rowsAsArray: true }],
    several: ['query', `SELECT ${n} AS a; SELECT 2 AS b`],
    empty: ['query', ' '],
    insert: ['execute', `INSERT INTO ${table} (id) VALUES (?)`, [n]],
    read: ['query', `SELECT id, n FROM ${table} ORDER BY id`],
    prepared: ['execute', `SELECT * FROM ${table} WHERE id = ?`, [n]],
    set: ['query', `SET @n = ${n}`],
    show: ['query', 'SELECT @n AS n, @@time_zone AS z'],
    missing: ['execute', 'SELECT * FROM no_such_table WHERE id = ?', [n]],
    badValue: ['execute', 'SELECT ?', [undefined]],
    timeout: ['query', { sql: 'SELECT SLEEP(0.15)', timeout: 10 }],
  }),
  migration: (table) => [`ALTER TABLE ${table} MODIFY n varchar(10) DEFAULT 'x'`],
};
