import type { EventEmitter } from 'node:events';
import type { Readable } from 'node:stream';
import type { Client } from 'pg';

/** pg's protocol layer. Every statement passes through it, cursors and streams included. */
export interface Wire extends EventEmitter {
  stream: Readable;
  parsedStatements: Record<string, string | undefined>;
  query(text: string): void;
  parse(message: { text: string; name?: string }): void;
  bind(message: { statement?: string; values?: unknown[] }): void;
  execute(message: object): void;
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

  wire.query = (text) => query(listener(text, true) ?? text);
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

/**
 * Keeps the next query's result from a reader that parses the socket's bytes itself, as
 * pg-copy-streams does for `COPY TO`. An error is let through, and ends the wait.
 */
export function dropNextResult(socket: Readable): void {
  const push = socket.push.bind(socket);
  let unread: Buffer = Buffer.alloc(0);

  socket.push = (chunk: Buffer | null) => {
    if (chunk === null) return push(chunk);
    unread = Buffer.concat([unread, chunk]);
    // A message is a letter, then its length.
    while (unread.length >= 5 && unread.length > unread.readUInt32BE(1)) {
      const type = String.fromCharCode(unread[0]!);
      const message = unread.subarray(0, 1 + unread.readUInt32BE(1));
      unread = unread.subarray(message.length);
      // RowDescription, DataRow and CommandComplete.
      if (!'TDC'.includes(type)) push(message);
      if (type === 'C' || type === 'E') {
        Reflect.deleteProperty(socket, 'push');
        return push(unread);
      }
    }
    return true;
  };
}
