import { unescape } from 'node:querystring';
import { isThenable } from '../../core/utils/promises.js';
import { type RedisConnectionOptions, readOptions } from './redis-options.js';

/** Where to connect: a URL or socket path, or the options of ioredis. */
export type RedisTarget = string | RedisConnectionOptions;

/** Options that each say where the server is. ioredis follows one of them and ignores the rest. */
const ADDRESS_OPTIONS = ['Connector', 'sentinels', 'path', 'host'] as const;

/** Checks now whatever is known now, so that a mistake fails at start-up. */
export function optionsSource<Key>(
  source: RedisTarget | ((key: Key) => RedisTarget | undefined | Promise<RedisTarget | undefined>),
  extra: RedisConnectionOptions | undefined,
): (key: Key) => Promise<RedisConnectionOptions> {
  if (typeof source === 'function') {
    readOptions(extra);
    return async (key) => resolveTarget(await source(key), extra, true);
  }
  const options = resolveTarget(source, extra);
  return async () => options;
}

/** Joins a target and further options into one set, in which no value is lost or left to chance. */
export function resolveTarget(
  target: RedisTarget | undefined,
  extra?: RedisConnectionOptions,
  isKeyed = false,
): RedisConnectionOptions {
  const checked = checkTarget(target);
  const given = typeof checked === 'string' ? parseAddress(checked) : checked;
  const options = merge(readOptions(given), readOptions(extra));

  const addresses = ADDRESS_OPTIONS.filter((name) => options[name]);
  // Leaving the address out asks for this machine. An unset variable does not, nor an unknown key.
  const isUnset = ADDRESS_OPTIONS.some((name) => name in given || name in (extra ?? {}));
  if (addresses.length === 0 && !isUnset && !isKeyed && !options.port)
    process.emitWarning('The Redis options name no server, so the pool connects to this machine.');
  if (addresses.length === 0 && (isUnset || (isKeyed && !options.port))) {
    throw new TypeError(
      'The Redis options name no server. Is a variable unset? They need a host, a path or ' +
        'sentinels. For this machine, say host: "localhost".',
    );
  }
  // The options of an ioredis client carry its default host, whatever it connects to.
  const [first, second] = addresses;
  if (second && !(second === 'host' && options.host === 'localhost' && given === checked)) {
    throw new TypeError(`The Redis settings have both "${first}" and "${second}". Give only one.`);
  }
  return options;
}

function merge(target: object, extra: object): RedisConnectionOptions {
  const merged: Record<string, unknown> = { ...target };
  for (const [name, value] of Object.entries(extra)) {
    const before = merged[name];
    // rediss:// only turns TLS on, and the option may go on to say how.
    const isRefinement = name === 'tls' && before === true && value !== false;
    if (before !== undefined && before !== value && !isRefinement) {
      throw new TypeError(
        `The Redis URL and its options give different values for "${name}". Remove one of them.`,
      );
    }
    merged[name] = value;
  }
  return merged;
}

/**
 * Refuses what ioredis would misread. It takes a missing target for localhost, and a URL it does
 * not know for a socket path, which it then prints with the password in it.
 */
export function checkTarget(target: RedisTarget | undefined): RedisTarget {
  if (target instanceof URL) return checkTarget(target.href);
  if (isThenable(target)) throw new TypeError('The Redis target is a promise. Await it first.');
  if (typeof target === 'object' && target !== null) return target;

  const text = typeof target === 'string' ? target.trim() : '';
  if (!text) throw new TypeError('Redis needs a URL or ioredis options, and got neither.');
  if (text.startsWith('/') || !text.includes('://')) return checkAddress(text);

  const url = text.replace(/^rediss?:/i, (scheme) => scheme.toLowerCase());
  if (!/^rediss?:\/\//.test(url)) {
    throw new TypeError('A Redis URL must start with redis:// or rediss://.');
  }
  if (!URL.canParse(url) || !isWellFormed(new URL(url))) throw malformed();
  return url;
}

/** The releases of ioredis read a URL in different ways, so they are given only options. */
function parseAddress(address: string): object {
  if (/^\d+$/.test(address)) return { port: address };
  if (address.startsWith('/')) {
    const [path, query] = address.split(/\?(.*)/s);
    return withQuery({ path }, new URLSearchParams(query));
  }
  const url = new URL(
    checkTarget(address.includes('://') ? address : `redis://${address}`) as string,
  );
  const parts = {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: url.port,
    db: url.pathname.replaceAll('/', ''),
    username: unescape(url.username),
    password: unescape(url.password),
    tls: url.protocol === 'rediss:' || undefined,
  };
  return withQuery(parts, url.searchParams);
}

function withQuery(parts: object, query: URLSearchParams): object {
  return merge(readOptions(parts), readOptions(Object.fromEntries(query)));
}

/** An unescaped `/`, `?` or `#` in a password pushes the real host out of its place. */
function isWellFormed({ hostname, password, pathname, search, hash }: URL): boolean {
  return (
    hostname !== '' &&
    /^\/?\d*\/?$/.test(pathname) &&
    !/^\?[^=]*@/.test(search) &&
    hash === '' &&
    !/%(?![\da-f]{2})/i.test(password)
  );
}

/** A socket path or `host:port`. Credentials need a full URL, where they can be told from the rest. */
function checkAddress(address: string): string {
  if (/^[^/].*@|^\/\//.test(address)) throw malformed();
  return address;
}

function malformed(): TypeError {
  return new TypeError(
    'The Redis URL is malformed. It should read redis://user:password@host:port/db, where db is ' +
      'a number and special characters in the password are percent-encoded.',
  );
}
