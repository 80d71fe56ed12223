import type { Socket } from 'node:net';
import type { Connection, RowDataPacket } from 'mysql2/promise';
import type { Replication } from '../../sql/replicas/replication.interface.js';
import { coreOf } from './core-connection.js';
import { MysqlConnection } from './mysql-connection.js';
import { MYSQL_SYNTAX } from './mysql.syntax.js';
import { selectRow } from './select-row.js';

const ER_PARSE_ERROR = 1064;
const ER_SPECIFIC_ACCESS_DENIED_ERROR = 1227;
const ER_OPTION_PREVENTS_STATEMENT = 1290;
/** A read-only transaction, server and storage engine. */
const READ_ONLY: unknown[] = [1792, 1836, 1874];
/** Too many connections, a refused login, a shutdown and a killed connection. */
const ENDS_SESSION: unknown[] = [1040, 1044, 1045, 1049, 1053, 1203, 1226, 1927];

type Row = Record<string, string | null | undefined>;
type Failure = { errno?: number; sqlState?: string; fatal?: boolean; message?: string };

/** A file's number and an offset in it, as one number that only grows. */
function positionOf(file: Row[string], offset: Row[string]): bigint {
  return (BigInt(/\.(\d+)$/.exec(file ?? '')?.[1] ?? 0) << 64n) + BigInt(offset ?? 0);
}

/** MySQL 8.4 knows only the newer name of a statement, and older servers only the older. */
function statusReader(connection: Connection, newer: string, older: string) {
  let sql = newer;
  return async function read(): Promise<Row[]> {
    try {
      const [rows] = await connection.query<RowDataPacket[]>({
        sql,
        rowsAsArray: false,
        nestTables: false,
        typeCast: (field) => field.string('latin1'),
      });
      return rows as Row[];
    } catch (error) {
      if (sql === older || (error as Failure).errno !== ER_PARSE_ERROR) throw error;
      sql = older;
      return read();
    }
  };
}

/** Goes by the binary log's file and offset, which every server has, with or without GTIDs. */
export const mysqlReplication: Replication<Connection> = {
  database: 'MySQL',
  syntax: MYSQL_SYNTAX,

  useAsReplica(connection) {
    const { health } = MysqlConnection.of(connection).origin;
    return health.isReplica ? undefined : health.makeReadOnly();
  },

  async readerFor(connection) {
    (coreOf(connection).stream as Partial<Socket>).unref?.();
    const sql = 'SELECT DATABASE(), @@server_id, @@hostname, @@port';
    const [name, ...identity] = await selectRow(connection, sql);
    const database = name ?? undefined;
    const server = identity.join(' ');
    const ownLog = statusReader(connection, 'SHOW BINARY LOG STATUS', 'SHOW MASTER STATUS');
    const sources = statusReader(connection, 'SHOW REPLICA STATUS', 'SHOW SLAVE STATUS');
    return {
      async asPrimary() {
        const [row] = await ownLog();
        const [readOnly] = await selectRow(connection, 'SELECT @@read_only');
        return {
          server,
          database,
          log: identity[0]!,
          position: row && positionOf(row.File, row.Position),
          isReadOnly: readOnly !== '0' && readOnly !== 'OFF',
        };
      },
      async asReplica() {
        const [row] = await sources();
        const column = (name: string) => row?.[name] ?? row?.[name.replace('Source', 'Master')];
        return {
          server,
          database,
          log: column('Source_Server_Id') ?? undefined,
          position:
            row && positionOf(column('Relay_Source_Log_File'), column('Exec_Source_Log_Pos')),
          isReceiving: (row?.Replica_IO_Running ?? row?.Slave_IO_Running) === 'Yes',
        };
      },
    };
  },

  isAnswer(error) {
    const { sqlState, errno, fatal } = Object(error) as Failure;
    return !!sqlState && !fatal && !ENDS_SESSION.includes(errno);
  },

  missingPrivilege: (error) =>
    (Object(error) as Failure).errno === ER_SPECIFIC_ACCESS_DENIED_ERROR
      ? 'the privilege REPLICATION CLIENT (on MariaDB, BINLOG MONITOR and SLAVE MONITOR)'
      : undefined,

  isWriteRefusal(error) {
    const { errno, message = '' } = Object(error) as Failure;
    // The same number serves for other options, such as secure_file_priv.
    if (errno === ER_OPTION_PREVENTS_STATEMENT) return /read.only/.test(message);
    return READ_ONLY.includes(errno);
  },
};
