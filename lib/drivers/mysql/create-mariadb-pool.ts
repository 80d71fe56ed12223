import type mysql from 'mysql2';
import type { PoolConnection } from 'mysql2/promise';
import type { DropInOptions, SqlPool } from '../../sql/drop-in/drop-in-options.js';
import { createMysqlPool } from './create-mysql-pool.js';
import { mysqlDriver } from './mysql-driver.js';

interface Request {
  sql: string;
}

/** The mariadb package's names for column types, where they are not mysql2's. */
const TYPE_NAMES: Record<string, string | undefined> = { LONG: 'INT', LONGLONG: 'BIGINT' };

const READING = {
  rowsAsArray: true,
  dateStrings: true,
  supportBigNumbers: true,
  bigNumberStrings: true,
  decimalNumbers: false,
  // Prisma parses JSON and geometry itself.
  typeCast(field: mysql.TypeCastField, next: () => unknown): unknown {
    if (field.type === 'GEOMETRY') return field.buffer();
    const isJson = field.type === 'JSON' || Reflect.get(field, 'extendedFormat') === 'json';
    return isJson ? field.string('utf8') : next();
  },
};

/**
 * What Prisma 7's `PrismaMariaDb` adapter uses of a pool of the mariadb package, on a pool of mysql2's
 * connections. Inside a transaction on `pool`, its statements join that.
 *
 * ```ts
 * new PrismaClient({ adapter: new PrismaMariaDb(createMariadbPool(pool)) }).$extends(poolExtension());
 * ```
 */
export function createMariadbPool<Pool = never>(pool: SqlPool, options?: DropInOptions): Pool {
  const dropIn = createMysqlPool(pool, options).promise();
  const getConnection = async () => asMariadbConnection(await dropIn.getConnection());
  const alone = (method: 'query' | 'execute') => async (request: Request, values?: unknown[]) => {
    const connection = await getConnection();
    return connection[method](request, values).finally(connection.release);
  };
  return {
    getConnection,
    query: alone('query'),
    execute: alone('execute'),
    end: () => dropIn.end(),
  } as Pool;
}

function asMariadbConnection(connection: PoolConnection) {
  const send =
    (method: 'query' | 'execute') =>
    async ({ sql }: Request, values: unknown[] = []) => {
      // With no values there is nothing to prepare, and not every statement can be.
      const how = values.length > 0 ? (method as 'query') : 'query';
      const [result, fields] = await connection[how]({ ...READING, sql }, values);
      return Array.isArray(result) ? Object.assign(result, { meta: fields.map(asColumn) }) : result;
    };
  return {
    query: send('query'),
    execute: send('execute'),
    release: () => connection.release(),
    on: connection.connection.on.bind(connection.connection),
    off: connection.connection.off.bind(connection.connection),
  };
}

function asColumn(field: mysql.FieldPacket) {
  const type = (mysqlDriver.load().Types as unknown as string[])[field.columnType!]!;
  return {
    name: () => field.name,
    type: TYPE_NAMES[type] ?? type,
    flags: field.flags,
    collation: { index: field.characterSet },
  };
}
