import type { Duplex } from 'node:stream';
import type { Connection as CallbackConnection } from 'mysql2';
import type { Connection } from 'mysql2/promise';

/** The connection inside mysql2's promise wrapper, with the fields that its types leave out. */
export interface CoreConnection extends CallbackConnection {
  stream: Duplex;
  /** The wrapper's types have this too, but the wrapper does not. */
  readonly state: Connection['state'];
  /** The flags of the last successful reply. An error reply has none. */
  serverStatus: number;
  /** The command in progress. */
  _command?: { sql?: string } | null;
  handlePacket(packet?: { isError(): boolean }): void;
}

export function coreOf(connection: Connection): CoreConnection {
  return (connection as unknown as { connection: CoreConnection }).connection;
}
