import { EventEmitter } from 'node:events';

export class Connection extends EventEmitter {
  destroyedFor?: string;
  readonly queries: string[] = [];

  constructor(
    readonly id: number,
    readonly key?: string,
    readonly die?: (cause?: unknown) => void,
  ) {
    super();
  }

  /** Resolves to the connection's id, once `after` has. */
  async query(text = '', after?: Promise<unknown>) {
    await after;
    this.queries.push(text);
    return this.id;
  }
}

export class ConnectionFactory {
  readonly made: Connection[] = [];
  failure?: Error;

  create({ key, invalidate }: any) {
    if (this.failure) throw this.failure;
    const connection = new Connection(this.made.length + 1, key, invalidate);
    this.made.push(connection);
    return connection;
  }

  destroy(connection: Connection, reason: string) {
    connection.destroyedFor = reason;
  }
}

/** Holds work back until the test lets it go on. */
export class Gate {
  arrivals = 0;
  open!: () => void;
  readonly opened = new Promise<void>((resolve) => (this.open = resolve));

  pass() {
    this.arrivals++;
    return this.opened;
  }
}

/** Lets everything that is ready to run, run. */
export const settle = () => new Promise((resolve) => setImmediate(resolve));
