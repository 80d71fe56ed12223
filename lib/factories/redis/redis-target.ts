import type { RedisOptions } from 'ioredis';

/** Where to connect: a URL or socket path, or the options of ioredis. */
export type RedisTarget = string | RedisOptions;

/**
 * Refuses what ioredis would misread. It takes a missing target for localhost, and a URL it does
 * not know for a socket path, which it then prints with the password in it.
 */
export function checkTarget(target: RedisTarget | undefined): RedisTarget {
  if (target instanceof URL) return checkTarget(target.href);
  if (typeof target === 'object' && target !== null) return checkOptions(target);

  const text = typeof target === 'string' ? target.trim() : '';
  if (!text) throw new TypeError('redisFactory needs a URL or ioredis options, and got neither.');
  if (text.startsWith('/') || !text.includes('://')) return checkAddress(text);

  // ioredis turns TLS on only for a scheme in lower case.
  const url = text.replace(/^rediss?:/i, (scheme) => scheme.toLowerCase());
  if (!/^rediss?:\/\//.test(url)) {
    throw new TypeError('A Redis URL must start with redis:// or rediss://.');
  }
  if (!URL.canParse(url) || !isWellFormed(new URL(url))) throw malformed();
  return url;
}

/** ioredis would ignore a `url` and go to localhost, and would print a `host` that it cannot find. */
function checkOptions(options: RedisOptions): RedisOptions {
  if ('url' in options || /@|:\/\//.test(options.host ?? '')) {
    throw new TypeError('Give redisFactory the URL itself, not as the "url" or "host" option.');
  }
  return { ...options };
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
