import { scrubSecrets } from '../common/scrub-secrets.js';

export interface ConfigFormat<Config> {
  factoryName: string;
  /** The driver's name for the connection string. */
  urlOption: keyof Config;
  urlPattern: RegExp;
  urlExample: string;
}

/**
 * Checks what the drivers would misread. Both take missing settings to mean the local default
 * server, which for an unknown tenant is someone else's data. No message repeats the value,
 * since a malformed URL cannot be searched for its password.
 */
export function toDriverConfig<Config extends object>(
  source: Config | string | undefined,
  { factoryName, urlOption, urlPattern, urlExample }: ConfigFormat<Config>,
  origin: string,
): Config {
  const refuse = (what: string) =>
    new TypeError(
      `${factoryName} ${origin} ${what}. It needs the driver's settings or a URL such as ${urlExample}`,
    );
  const clean = (url: unknown) => {
    const text = String(url).trim();
    if (text === '') throw refuse('an empty connection string');
    if (!urlPattern.test(text)) throw refuse('a connection string that is not a URL');
    return { [urlOption]: text } as Config;
  };

  if (typeof source === 'string' || source instanceof URL) return clean(source);
  if (typeof source !== 'object' || source === null) throw refuse('no connection settings');
  if ('then' in source) throw refuse('a promise that nobody awaited');
  return source[urlOption] ? { ...source, ...clean(source[urlOption]) } : source;
}

/** Masks the passwords, and the URL's own, in an error from connecting. */
export function scrubCredentials<T>(error: T, url: string | undefined, passwords: unknown[]): T {
  // Read by hand and greedily, because the URL parser may be what failed.
  const inUserInfo = url?.match(/\/\/[^:]*:(.*)@/s)?.[1];
  const inQuery = Array.from(url?.matchAll(/[?&]password\d?=([^&]*)/g) ?? [], (match) => match[1]);
  return scrubSecrets(error, [...passwords, inUserInfo, ...inQuery]);
}
