import { types } from 'node:util';

const MAX_TEXT_LENGTH = 300;

/** Masks the credentials in URLs and in `password=` pairs. */
function redact(text: string): string {
  return text
    .replace(/:\/\/[^\s/:]*:\S*@/g, '://***@')
    .replace(/\b(password|pwd|secret|token)=[^\s;&]+/gi, '$1=***');
}

/** Makes outside text fit for a message: quoted, on one line, bounded and without credentials. */
export function quote(text: string): string {
  const safe = redact(text.slice(0, 10 * MAX_TEXT_LENGTH));
  return JSON.stringify(
    safe.length > MAX_TEXT_LENGTH ? `${safe.slice(0, MAX_TEXT_LENGTH)}…` : safe,
  );
}

/** A value as a message may show it. The contents of objects are left out, as they may be secret. */
export function describeValue(value: unknown): string {
  if (typeof value === 'string') return quote(value);
  if (typeof value === 'function') return 'a function';
  if (Array.isArray(value)) return 'an array';
  if (types.isPromise(value)) return 'a promise';
  if (types.isMap(value)) return 'a Map';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}

export function describeError(error: unknown): string {
  // A refused connection to a host with several addresses has a code but an empty message.
  const { message, code } = (error ?? {}) as { message?: unknown; code?: unknown };
  return describeValue(message || code || error);
}

export function describePool(name: string, key?: string): string {
  return `Pool ${quote(name)}${key === undefined ? '' : ` (key ${quote(key)})`}`;
}
