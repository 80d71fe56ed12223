import { inspect } from 'node:util';
import { ConsoleLogger, Logger } from '@nestjs/common';
import { quote } from '../core/utils/text.js';
import { ThrottledLog } from '../core/utils/throttled-log.js';
import type { LogFields } from '../core/utils/write-log.js';

export type LogLevel = 'log' | 'warn' | 'error';

/** One argument that text loggers print as a sentence, and that pino and winston spread as fields. */
class LogEntry {
  /** Where pino looks for the text. */
  readonly msg: string;

  constructor(text: string, fields: object) {
    this.msg = text;
    Object.assign(this, fields);
  }

  /** Where winston looks for it. */
  get message(): string {
    return this.msg;
  }

  toString(): string {
    return this.msg;
  }

  valueOf(): string {
    return this.msg;
  }

  get length(): number {
    return this.msg.length;
  }

  [inspect.custom](): string {
    return this.msg;
  }
}

// An app's own logger may take its message for a string, and call includes() or replace() on it.
Object.setPrototypeOf(LogEntry.prototype, String.prototype);

/** Users' text, bounded and without credentials, for a place that needs no quotes. */
export function safeText(text: unknown): string {
  return JSON.parse(quote(String(text))) as string;
}

export const logger = new Logger('PoolModule');

/** Writes one entry to the app's logger, however many came before it. */
export function writeLog(level: LogLevel, fields: LogFields, text: string): void {
  const given = Object.fromEntries(
    Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      // A key may be a URL with a password in it.
      .map(([name, value]) => [name, safeText(value)]),
  );
  // Only Nest 12's own logger takes fields as a second argument. Others drop them or print twice.
  const sink = logger.localInstance;
  if (sink instanceof ConsoleLogger && 'stringifyParams' in sink) logger[level](text, given);
  else logger[level](new LogEntry(text, given));
}

/** Lets ten entries a minute through for each pool and code, so that one flood hides nothing else. */
export class PoolLogger {
  private readonly throttles = new Map<string, ThrottledLog>();

  /** `compose` is not called for an entry that is suppressed. */
  warn(fields: LogFields, compose: () => string): void {
    this.write('warn', fields, compose);
  }

  error(fields: LogFields, compose: () => string): void {
    this.write('error', fields, compose);
  }

  private write(level: LogLevel, fields: LogFields, compose: () => string): void {
    const kind = `${fields.code} ${fields.pool}`;
    let throttle = this.throttles.get(kind);
    if (!throttle) this.throttles.set(kind, (throttle = new ThrottledLog()));
    const text = throttle.admit(compose);
    if (text !== undefined) writeLog(level, fields, text);
  }
}
