import type { LogWriter } from '../config/abandoned.config.js';

export interface LogFields {
  pool: string;
  code: string;
  holder?: string;
  key?: string;
}

/** The method of a writer that takes fields. A stream would take a second argument for an encoding. */
export const WRITE_ENTRY = Symbol.for('nestjs-pool:write-entry');

export interface StructuredLogWriter extends LogWriter {
  [WRITE_ENTRY]?(text: string, fields: LogFields): unknown;
}

export function writeLog(writer: StructuredLogWriter, text: string, fields: LogFields): unknown {
  return writer[WRITE_ENTRY] ? writer[WRITE_ENTRY](text, fields) : writer.write(`${text}\n`);
}
