import type { Client, Connection } from 'pg';

/** The fields of pg's client that this folder relies on and its types leave out. */
interface ClientInternals {
  /** False from sending a statement until the server is ready again. A death leaves it as it was. */
  readyForQuery: boolean;
  _ending: boolean;
  processID: number;
  secretKey: number;
  connection: Connection & {
    parsedStatements: Record<string, string>;
    startup(): void;
    cancel(processID: number, secretKey: number): void;
  };
}

/** Idle, in a transaction, or in one that has failed. */
export type TransactionStatus = 'I' | 'T' | 'E';

const statuses = new WeakMap<Connection, { current?: TransactionStatus }>();

export function internals(client: Client): ClientInternals {
  return client as unknown as ClientInternals;
}

/**
 * The server's last word on the transaction, or `undefined` while a statement is in flight. It is
 * read off the wire from the first call on, because pg keeps it only since 8.21.
 */
export function transactionStatus(client: Client): TransactionStatus | undefined {
  const { connection, readyForQuery } = internals(client);
  const status = statuses.get(connection) ?? watchStatus(connection);
  return readyForQuery ? status.current : undefined;
}

function watchStatus(connection: Connection) {
  const status: { current?: TransactionStatus } = {};
  connection.prependListener('readyForQuery', (message: { status: TransactionStatus }) => {
    status.current = message.status;
  });
  statuses.set(connection, status);
  return status;
}

/** Whether a transaction is open once the statements sent so far have run. */
export async function inTransaction(client: Client): Promise<boolean> {
  // pg rejects a failed query before it has the new status. An empty one is allowed in any state.
  if (transactionStatus(client)) return transactionStatus(client) !== 'I';
  const status = statuses.get(internals(client).connection)!;
  return new Promise((resolve, reject) => {
    client.query('', (error) => (error ? reject(error) : resolve(status.current !== 'I')));
  });
}
