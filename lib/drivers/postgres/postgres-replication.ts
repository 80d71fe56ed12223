import type { Socket } from 'node:net';
import type { Client, DatabaseError } from 'pg';
import type { Replication } from '../../sql/replicas/replication.interface.js';
import { PgConnection } from './pg-connection.js';
import { POSTGRES_SYNTAX } from './postgres.syntax.js';

const READ_ONLY_TRANSACTION = '25006';

/** No two servers have started in the same microsecond. */
const SERVER = 'extract(epoch FROM pg_postmaster_start_time())';

/** Only what has been flushed is sent to a standby. */
const AS_PRIMARY = `SELECT ${SERVER},
  CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END - '0/0',
  current_setting('transaction_read_only') = 'on'`;

/** Any user sees the receiver's row, though not its columns. */
const AS_REPLICA = `SELECT ${SERVER},
  CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END - '0/0',
  EXISTS (SELECT FROM pg_stat_wal_receiver)`;

const CLUSTER = 'SELECT system_identifier FROM pg_control_system()';

/** The app's type parsers may change any value. */
const AS_TEXT = { getTypeParser: () => String };

function isAnswer(error: unknown): boolean {
  const { severity, code } = Object(error) as Partial<DatabaseError>;
  // The severity is in the server's language. These classes end a session, or refuse one.
  return severity !== undefined && !/^(?:08|28|3D|53|57P)/.test(code ?? '08');
}

export const postgresReplication: Replication<Client> = {
  database: 'PostgreSQL',
  syntax: POSTGRES_SYNTAX,

  useAsReplica(client) {
    PgConnection.of(client).origin.health.expectReadOnly();
    return undefined;
  },

  async readerFor(client) {
    (client.connection.stream as Partial<Socket>).unref?.();
    const select = async (text: string) =>
      (await client.query<(string | null)[]>({ text, rowMode: 'array', types: AS_TEXT })).rows[0]!;
    const [log] = await select(CLUSTER).catch((error: unknown) => {
      // Some hosts keep this function from their users.
      if (!isAnswer(error)) throw error;
      return [];
    });
    const [database] = await select('SELECT current_database()');
    const read = async (text: string) => {
      const [server, lsn, flag] = await select(text);
      const position = lsn ? BigInt(lsn) : undefined;
      return [
        { server: server!, database: database!, log: log ?? undefined, position },
        flag === 't',
      ] as const;
    };
    return {
      asPrimary: () => read(AS_PRIMARY).then(([at, isReadOnly]) => ({ ...at, isReadOnly })),
      asReplica: () => read(AS_REPLICA).then(([at, isReceiving]) => ({ ...at, isReceiving })),
    };
  },

  isAnswer,
  missingPrivilege: () => undefined,
  isWriteRefusal: (error) => (error as DatabaseError | undefined)?.code === READ_ONLY_TRANSACTION,
};
