import { unescape } from 'node:querystring';
import { types } from 'node:util';

const MASK = '***';

/**
 * Masks each secret, raw or URL-encoded, in an error's message, stack, properties and causes.
 * The error is changed in place and returned, so it keeps its class and its `code`.
 * Secrets that are not strings, or are empty, are skipped.
 */
export function scrubSecrets<T>(error: T, secrets: readonly unknown[]): T {
  const spellings = secrets
    .filter((secret): secret is string => typeof secret === 'string' && secret !== '')
    .flatMap((secret) => [secret, unescape(secret)])
    // Longest first, so that a secret which starts with another leaves no tail behind.
    .sort((a, b) => b.length - a.length);
  if (spellings.length === 0) return error;

  const pattern = new RegExp(spellings.map(toPattern).join('|'), 'gu');
  return scrub(error, pattern, new Set()) as T;
}

/** Encoders differ in what they escape, so each character may come as itself or percent-encoded. */
function toPattern(secret: string): string {
  return Array.from(secret, (character) => {
    const raw = `\\u{${character.codePointAt(0)!.toString(16)}}`;
    const encoded = Buffer.from(character).toString('hex').replace(/../g, '%$&');
    return `(?:${encoded}|${encoded.toUpperCase()}|${raw}${character === ' ' ? '|\\+' : ''})`;
  }).join('');
}

function scrub(value: unknown, pattern: RegExp, seen: Set<unknown>): unknown {
  if (typeof value === 'string') return value.replace(pattern, MASK);
  if (types.isNativeError(value) || value instanceof Error) return scrubError(value, pattern, seen);
  if (Array.isArray(value) && value.length > 0 && value.every(types.isNativeError)) {
    return value.map((error) => scrubError(error, pattern, seen));
  }
  // Any other object may be the caller's own settings, so it is dropped rather than changed.
  return holdsSecret(value, pattern, new Set(seen)) ? MASK : value;
}

function scrubError(error: Error, pattern: RegExp, seen: Set<unknown>): Error {
  if (seen.has(error)) return error;
  seen.add(error);

  for (const key of new Set(['message', ...Reflect.ownKeys(error)])) {
    // Programs branch on the code, and a short password could be part of it by chance.
    if (key === 'code') continue;
    const before: unknown = Reflect.get(error, key);
    const value = scrub(before, pattern, seen);
    if (value !== before) Reflect.defineProperty(error, key, { value, writable: true });
  }
  return error;
}

function holdsSecret(value: unknown, pattern: RegExp, seen: Set<unknown>): boolean {
  if (typeof value === 'string' || Buffer.isBuffer(value) || value instanceof URL) {
    return value.toString().search(pattern) >= 0;
  }
  if (typeof value !== 'object' || value === null || seen.has(value)) return false;
  seen.add(value);
  return Object.values(Object.getOwnPropertyDescriptors(value)).some((property) =>
    holdsSecret(property.value, pattern, seen),
  );
}
