import { isDeepStrictEqual } from 'node:util';
import type { Comparison, Settings } from './settings-check.js';

const CHECKS = ['rejectUnauthorized', 'ca', 'checkServerIdentity', 'verifyIdentity'];

/**
 * Compares two `ssl` settings, as a driver has resolved them. Neither driver falls back to plain text,
 * so an open connection has what its setting says.
 */
export function compareTls(
  wanted: unknown,
  actual: unknown,
  checksName: () => boolean,
): Comparison {
  if (!wanted) return { lacks: undefined, differing: [] };
  if (!actual) return { lacks: 'TLS', differing: [] };
  const [ours, theirs] = [actual, wanted].map((ssl) => Object(ssl) as Settings) as [
    Settings,
    Settings,
  ];
  // pg hides the key from enumeration.
  const differing = Object.getOwnPropertyNames(theirs)
    .filter((name) => !CHECKS.includes(name) && theirs[name])
    .filter((name) => !isDeepStrictEqual(asText(theirs[name]), asText(ours[name])))
    .map((name) => `ssl.${name}`);
  return { lacks: missingCheck(theirs, ours, checksName), differing };
}

function missingCheck(wanted: Settings, actual: Settings, checksName: () => boolean) {
  if (wanted.rejectUnauthorized === false) return undefined;
  if (actual.rejectUnauthorized === false) return "a check of the server's TLS certificate";
  const [allowed, trusted] = [authorities(wanted.ca), authorities(actual.ca)];
  const trustsOthers = trusted.length === 0 || trusted.some((each) => !allowed.includes(each));
  if (allowed.length > 0 && trustsOthers) return 'a TLS certificate from the authority in ssl.ca';
  return checksName() ? undefined : "a check of the name in the server's TLS certificate";
}

function authorities(ca: unknown): string[] {
  const text = ([ca ?? []].flat() as (string | Buffer)[]).join('');
  return text.replace(/\s/g, '').match(/(?<=-----BEGINCERTIFICATE-----)[^-]+/g) ?? [];
}

function asText(value: unknown): unknown {
  return Buffer.isBuffer(value) ? value.toString() : value;
}
