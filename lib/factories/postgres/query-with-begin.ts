import type { Duplex } from 'node:stream';
import type { Client } from 'pg';

interface Protocol {
  stream: Duplex;
  query(text: string): void;
  parse(message: { text: string }): void;
  bind(message: object): void;
  execute(message: object): void;
}

/** The part of `pg.Query` that a client calls. */
declare class Query {
  constructor(config: unknown, values: unknown, callback: unknown);
  text: string;
  requiresPreparation(): boolean;
  submit(protocol: Protocol): Error | null;
  handleCommandComplete(message: unknown, protocol: Protocol): void;
  handleError(error: { position?: string }, protocol: Protocol): void;
}

/**
 * Sends `BEGIN` and a statement as one unit: in one text, or with no Sync between them. So if the
 * `BEGIN` fails, the server skips the statement, which could otherwise be committed on its own.
 */
function extend(Base: typeof Query) {
  return class extends Base {
    begin = '';
    hasBegun = false;

    override submit(protocol: Protocol): Error | null {
      if (!this.requiresPreparation()) {
        protocol.query(`${this.begin};${this.text}`);
        return null;
      }
      protocol.stream.cork?.();
      try {
        protocol.parse({ text: this.begin });
        protocol.bind({});
        protocol.execute({});
        return super.submit(protocol);
      } finally {
        protocol.stream.uncork?.();
      }
    }

    override handleCommandComplete(message: unknown, protocol: Protocol): void {
      if (this.hasBegun) super.handleCommandComplete(message, protocol);
      this.hasBegun = true;
    }

    override handleError(error: { position?: string }, protocol: Protocol): void {
      if (error.position && !this.requiresPreparation())
        error.position = String(Number(error.position) - this.begin.length - 1);
      super.handleError(error, protocol);
    }
  };
}

const classes = new WeakMap<typeof Query, ReturnType<typeof extend>>();

export function queryWithBegin(
  client: Client,
  begin: string,
  ...args: ConstructorParameters<typeof Query>
): object {
  const Base = (client.constructor as unknown as { Query: typeof Query }).Query;
  if (!classes.has(Base)) classes.set(Base, extend(Base));
  const query = new (classes.get(Base)!)(...args);
  query.begin = begin;
  return query;
}
