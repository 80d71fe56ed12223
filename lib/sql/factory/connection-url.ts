import { unescape } from 'node:querystring';
import { scrubSecrets } from '../../core/utils/scrub-secrets.js';

/**
 * The settings that a connection string names, as text. It gives `undefined` for one that cannot
 * be parsed, whose fault the driver reports.
 */
export function settingsInUrl(text: string): Record<string, string> | undefined {
  if (text.startsWith('/')) {
    const [host, database] = text.split(' ');
    return withoutBlanks({ host, database });
  }
  // The URL parser refuses a user with no host, which pg takes.
  const hasNoHost = !URL.canParse(text);
  const complete = hasNoHost ? text.replace('@/', '@-/') : text;
  if (!URL.canParse(complete)) return undefined;

  const { protocol, username, password, hostname, port, pathname, searchParams } = new URL(
    complete,
  );
  const place =
    protocol === 'socket:'
      ? { host: unescape(pathname), database: searchParams.get('db') }
      : {
          host: hasNoHost ? '' : unescape(hostname).replace(/^\[(.*)]$/, '$1'),
          port,
          database: unescape(pathname.slice(1)),
        };
  return {
    ...withoutBlanks({ user: unescape(username), password: unescape(password), ...place }),
    ...withoutBlanks(Object.fromEntries(searchParams)),
  };
}

function withoutBlanks(settings: Record<string, string | null | undefined>) {
  return Object.fromEntries(
    Object.entries(settings).filter((entry): entry is [string, string] => Boolean(entry[1])),
  );
}

/** Masks the passwords, and the URL's own, in an error from connecting. */
export function scrubCredentials<T>(error: T, url: string | undefined, passwords: unknown[]): T {
  // Read by hand and greedily, because the URL parser may be what failed.
  const inUserInfo = url?.match(/\/\/[^:]*:(.*)@/s)?.[1];
  const inQuery = Array.from(url?.matchAll(/[?&]password\d?=([^&]*)/g) ?? [], (match) => match[1]);
  return scrubSecrets(error, [...passwords, inUserInfo, ...inQuery]);
}
