import { count, flag, isUnset, millis, record } from '../../core/config/value-types.js';
import { settingsInUrl } from './connection-url.js';

type Settings = Record<string, unknown>;

/** How one driver spells its settings. */
export interface ConfigFormat {
  factoryName: string;
  /** The driver's name for the connection string. */
  urlOption: string;
  urlPattern: RegExp;
  urlExample: string;
  /** The settings, besides the URL, that say where the server is. */
  addresses: readonly string[];
  /** Those for which the driver has a default that leads to other data. */
  defaulted: readonly string[];
  /** The variables from which the driver takes a server when it is given none. */
  variables: readonly string[];
  /** The booleans, for which the driver would take the text `'false'` as true. */
  flags: readonly string[];
  /** The times in milliseconds, of which the driver would read `'5s'` as 5. */
  durations: readonly string[];
  /** Those that may override the URL's own. Any other must agree with it. */
  overrides(this: void, name: string, value: unknown): boolean;
}

/** What other libraries call the drivers' settings. The drivers would ignore these. */
const OTHER_NAMES = {
  hostname: 'host',
  server: 'host',
  username: 'user',
  pass: 'password',
  db: 'database',
  dbname: 'database',
  dbName: 'database',
};
/** Where ORMs keep the driver's settings. */
export const WRAPPERS = ['extra', 'dialectOptions', 'driverOptions'];
const TLS_NAMES = ['sslmode', 'sslMode', 'tls', 'useSSL'];
const URL_NAMES = ['url', 'uri', 'connectionString', 'connectionUri', 'clientUrl'];
const NAMES = ['host', 'socketPath', 'user', 'database'];
const PORT = count(0);
const DURATION = millis(0);

/**
 * Checks what the drivers would misread. Both take missing settings to mean the local default
 * server, which for an unknown tenant is someone else's data. No message repeats a value, since a
 * malformed URL cannot be searched for its password.
 */
export function toDriverConfig(source: unknown, format: ConfigFormat, key?: string): Settings {
  const { factoryName, urlOption, urlExample } = format;
  const origin = key === undefined ? 'was given' : `got, for the key ${JSON.stringify(key)},`;
  const refuse = (what: string): never => {
    throw new TypeError(
      `${factoryName} ${origin} ${what}. It needs the driver's settings or a URL such as ${urlExample}`,
    );
  };

  const isUrl = typeof source === 'string' || source instanceof URL;
  if (!isUrl && (typeof source !== 'object' || !source)) refuse('no connection settings');
  if (!isUrl && 'then' in (source as object)) refuse('a promise that nobody awaited');
  if (!isUrl && !record.parse(source)) refuse('no connection settings');
  const given = isUrl ? { [urlOption]: source } : copyOf(source as object);

  const settings = readValues(given, format, refuse);
  const url = settings[urlOption] as string | undefined;
  const inUrl = url === undefined ? {} : settingsInUrl(url);
  if (!inUrl) return settings;

  checkAgainstUrl(settings, inUrl, format, refuse);
  checkTls(settings, inUrl, refuse);
  checkDestination(given, { ...inUrl, ...settings }, format, key !== undefined, refuse);
  return settings;
}

/** With what a class inherits, and what pg's pool hides from enumeration. */
function copyOf(source: object): Settings {
  const copy: Settings = { ...source };
  for (const name of [...NAMES, ...URL_NAMES, 'port', 'password', 'ssl']) {
    if (name in source) copy[name] = (source as Settings)[name];
  }
  return copy;
}

/** Env files hand over their padding and, in some loaders, their quotes. */
function unquote(text: string): string {
  return text.trim().replace(/^(["'])(.*)\1$/s, '$2');
}

/** The settings that have a value, each in the form that the driver expects. */
function readValues(given: Settings, format: ConfigFormat, refuse: (what: string) => never) {
  const { urlOption } = format;
  const settings: Settings = {};
  for (const [name, value] of Object.entries(given)) {
    if (name === 'password' ? (value ?? '') === '' : isUnset(value)) continue;
    if (name === urlOption) {
      settings[name] = unquote(String(value));
      if (!format.urlPattern.test(settings[name] as string)) {
        refuse('a connection string that is not a URL');
      }
    } else if (name === 'port') {
      const port = PORT.parse(value) ?? NaN;
      settings.port = port <= 65_535 ? port : refuse('a port that is not a number up to 65535');
    } else if (name === 'password') {
      const isValid = typeof value === 'string' || typeof value === 'function';
      settings.password = isValid
        ? value
        : refuse('a password that is neither text nor a function');
    } else if (format.durations.includes(name) && typeof value === 'string') {
      settings[name] = DURATION.parse(value) ?? refuse(`a ${name} that is not a duration`);
    } else if (NAMES.includes(name)) {
      settings[name] =
        typeof value === 'string' ? unquote(value) : refuse(`a ${name} that is not text`);
    } else {
      settings[name] = format.flags.includes(name) ? (flag.parse(value) ?? value) : value;
    }
  }
  if ((settings.host as string | undefined)?.includes('://')) {
    refuse(`a URL as its host, which belongs in ${urlOption}`);
  }
  return settings;
}

function checkAgainstUrl(
  settings: Settings,
  inUrl: Record<string, string>,
  { urlOption, overrides, flags }: ConfigFormat,
  refuse: (what: string) => never,
): void {
  for (const [name, text] of Object.entries(inUrl)) {
    if (!Object.hasOwn(settings, name) || overrides(name, settings[name])) continue;
    const fromUrl = flags.includes(name) ? (flag.parse(text) ?? text) : text;
    if (String(settings[name]) !== String(fromUrl)) {
      refuse(`one ${name} in its URL and another beside it`);
    }
  }

  const aliases = [
    ...Object.entries(OTHER_NAMES),
    ...URL_NAMES.map((name) => [name, urlOption] as const),
  ];
  for (const [alias, name] of aliases) {
    if (alias in settings && !(name in settings) && !(name in inUrl)) {
      refuse(`a setting named ${alias}, which the driver calls ${name}`);
    }
  }
}

/** The drivers would ignore these ways to ask for TLS, and connect without it. */
function checkTls(settings: Settings, inUrl: Settings, refuse: (what: string) => never): void {
  if (settings.ssl || inUrl.ssl || inUrl.sslmode) return;
  const wrapped = WRAPPERS.map(
    (name) => [`${name}.ssl`, (settings[name] as Settings)?.ssl] as const,
  );
  for (const [name, value] of [
    ...TLS_NAMES.map((name) => [name, settings[name]] as const),
    ...wrapped,
  ]) {
    const isOptional = typeof value === 'string' && /^\s*(?:disable|allow|prefer)/i.test(value);
    if (value && flag.parse(value) !== false && !isOptional)
      refuse(`a setting named ${name}, which the driver calls ssl`);
  }
}

/** A setting that is there but has no value is nearly always an unset variable. */
function checkDestination(
  given: Settings,
  known: Settings,
  { factoryName, urlOption, addresses, defaulted, variables }: ConfigFormat,
  isKeyed: boolean,
  refuse: (what: string) => never,
): void {
  const has = (name: string) => name in known;
  const isBlank = (name: string) => name in given && !has(name);

  if (!has(urlOption) && !addresses.some(has) && URL_NAMES.some(isBlank)) {
    refuse('an empty connection string');
  }
  const blank = [
    ...(addresses.some(has) ? [] : addresses),
    ...defaulted,
    ...(isKeyed ? ['user', 'port'] : []),
  ].find(isBlank);
  if (blank) refuse(`an empty ${blank}, for which the driver would use its default`);

  const isNamed = [...addresses, 'port', 'user', 'database', 'options'].some(has);
  if (isNamed || (!isKeyed && variables.some((name) => process.env[name]))) return;
  const problem = 'settings that name no server, user or database';
  if (isKeyed || has(urlOption) || Object.keys(given).some(isBlank)) refuse(problem);
  // With no variable involved, the driver's default is what was asked for.
  process.emitWarning(`${factoryName} was given ${problem}, so it connects to this machine.`);
}
