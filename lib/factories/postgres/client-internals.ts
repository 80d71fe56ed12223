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

export function internals(client: Client): ClientInternals {
  return client as unknown as ClientInternals;
}
