import type { LogWriter } from '../config/abandoned.config.js';

/** What a structured logger can search an entry by. */
export interface LogFields {
  pool: string | undefined;
  /** An error's code, or a name in the same style. It is one of a fixed set, never users' text. */
  code: string;
  holder?: string | undefined;
  key?: string | undefined;
}

/** The method of a writer that takes fields. A stream would take a second argument for an encoding. */
export const WRITE_ENTRY = Symbol.for('nestjs-pool:write-entry');

export interface StructuredLogWriter extends LogWriter {
  [WRITE_ENTRY]?(text: string, fields: LogFields): unknown;
}

export function writeEntry(writer: StructuredLogWriter, text: string, fields: LogFields): unknown {
  return writer[WRITE_ENTRY] ? writer[WRITE_ENTRY](text, fields) : writer.write(`${text}\n`);
}
