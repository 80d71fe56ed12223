import type { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import type { Client } from 'pg';

/** pg's protocol layer. Every statement passes through it, cursors and streams included. */
export interface Wire extends EventEmitter {
  stream: Duplex;
  parsedStatements: Record<string, string | undefined>;
  query(text: string): void;
  parse(message: { text: string; name?: string }): void;
  bind(message: { statement?: string; values?: unknown[] }): void;
  execute(message: object): void;
  sync(): void;
}

export function wireOf(client: Client): Wire {
  return client.connection as unknown as Wire;
}

/**
 * Calls `listener` before each statement is written. `isSimple` marks the simple protocol, whose
 * text may hold several statements, and which the listener may replace by returning another.
 */
export function beforeStatement(
  wire: Wire,
  listener: (text: string, isSimple: boolean) => string | void,
): void {
  const query = wire.query.bind(wire);
  const parse = wire.parse.bind(wire);
  const bind = wire.bind.bind(wire);

  wire.query = (text) => {
    wire.stream.cork();
    query(listener(text, true) ?? text);
    wire.stream.uncork();
  };
  wire.parse = (message) => {
    listener(message.text ?? '', false);
    parse(message);
  };
  wire.bind = (message) => {
    // A named statement is parsed only the first time.
    const text = message?.statement && wire.parsedStatements[message.statement];
    if (text) listener(text, false);
    bind(message);
  };
}
