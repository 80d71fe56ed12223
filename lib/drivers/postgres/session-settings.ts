type SettingValue = string | number | bigint | boolean;

/**
 * PostgreSQL settings by name, such as `'app.tenant'` or `role`. `undefined` and `null` leave one at
 * the connection's default. Give `search_path` as an array, and each schema's name is quoted.
 */
export type SessionSettings = Record<string, SettingValue | readonly string[] | null | undefined>;

/** A name and its value. `null` resets it. */
export type Setting = [name: string, value: string | null];

const NAME = /^[a-z_][\w$]*(\.[a-z_][\w$]*)*$/;

/** `SET` takes these as lists of names. */
const LISTS: ReadonlySet<string> = new Set(['search_path', 'temp_tablespaces']);

/** Each default, and how a `BEGIN` overrides it. */
const MODES = new Map([
  ['default_transaction_isolation', /isolation/i],
  ['default_transaction_read_only', /read (?:only|write)/i],
  ['default_transaction_deferrable', /deferrable/i],
]);

/** One text for each set of settings, so that `===` compares two. `undefined` stands for none. */
export function encodeSettings(given: SessionSettings | undefined | null): string | undefined {
  if (given === undefined || given === null) return undefined;
  if (typeof given !== 'object' || Symbol.iterator in given || 'then' in given) {
    throw new TypeError(
      'The "session" function of postgresFactory must return an object of settings or undefined, ' +
        'and must not be async.',
    );
  }

  const settings: Setting[] = [];
  for (const [key, value] of Object.entries(given)) {
    if (value === undefined || value === null) continue;
    const name = key.trim().toLowerCase();
    if (!NAME.test(name)) {
      throw new TypeError(`${JSON.stringify(key)} is not the name of a PostgreSQL setting.`);
    }
    settings.push([name, toText(name, value)]);
  }
  return settings.length > 0 ? JSON.stringify(settings.sort(byOrderOfSetting)) : undefined;
}

export function decodeSettings(session: string | undefined): Setting[] {
  return session === undefined ? [] : (JSON.parse(session) as Setting[]);
}

/** The statement that makes these settings, in order. Names and values are parameters. */
export function settingStatement(settings: Setting[], isLocal: boolean) {
  const calls = settings.map(
    (_, index) => `pg_catalog.set_config($${2 * index + 1}, $${2 * index + 2}, ${isLocal})`,
  );
  return { text: `SELECT ${calls.join(', ')}`, values: settings.flat() };
}

/** The same for one transaction, in the simple protocol. That has no parameters, so values go as hex. */
export function inlineSettingStatement(settings: Setting[]): string {
  const calls = settings.map(([name, value]) => {
    const hex = Buffer.from(value!).toString('hex');
    const text = `pg_catalog.convert_from(pg_catalog.decode('${hex}', 'hex'), 'UTF8')`;
    return `pg_catalog.set_config('${name}', ${text}, true)`;
  });
  return `SELECT ${calls.join(', ')}`;
}

/** The same as a command, which unlike a query takes no snapshot. It needs a transaction block. */
export function setLocalStatement([name, value]: Setting): string {
  const items = LISTS.has(name) ? namesIn(value!) : [value!];
  return `SET LOCAL "${name.replaceAll('.', '"."')}" TO ${items.map(toLiteral).join(', ')}`;
}

/**
 * The server reads `default_transaction_*` as a transaction starts, which is before its settings are
 * made. These commands have the same effect, on the modes that the transaction was not `given`.
 */
export function modeStatements(settings: Setting[], given: string): string[] {
  return settings.flatMap(([name, value]) => {
    // A standby refuses to be made writable, where it would ignore the default.
    const isOff = /^(?:off?|f|false|no?|0)$/i.test(value!);
    if (isOff || MODES.get(name)?.test(given) !== false) return [];
    return `SET ${name.replace('default_', '')} TO ${toLiteral(value!)}`;
  });
}

/** Spelt out in escapes, so that no setting or encoding can change how it is read. */
function toLiteral(text: string): string {
  const escape = (character: string) => character.codePointAt(0)!.toString(16).padStart(8, '0');
  return `E'${text.replace(/\W/gu, (character) => `\\U${escape(character)}`)}'`;
}

function namesIn(list: string): string[] {
  const names = list.match(/(?:"[^"]*")+|[^\s,]+/g) ?? ['""'];
  return names.map((name) =>
    name.startsWith('"') ? name.slice(1, -1).replaceAll('""', '"') : name.toLowerCase(),
  );
}

/** The role comes last, as it may lack the right to make the other settings. */
function byOrderOfSetting([a]: Setting, [b]: Setting): number {
  return Number(a === 'role') - Number(b === 'role') || (a < b ? -1 : 1);
}

function toText(name: string, value: SettingValue | readonly string[]): string {
  if (name === 'search_path' && Array.isArray(value)) return value.map(quoteSchema).join(', ');
  if (!['string', 'number', 'bigint', 'boolean'].includes(typeof value)) {
    throw new TypeError(`The session setting "${name}" must be a string, a number or a boolean.`);
  }
  const text = String(value);
  if (text.includes('\0')) {
    throw new TypeError(`The session setting "${name}" must not contain a null character.`);
  }
  // A tenant of that name would otherwise get the rights of the role that logged in.
  if (name === 'role' && text === 'none') {
    throw new TypeError(
      'The session setting "role" cannot be "none", which PostgreSQL takes for the login role.',
    );
  }
  return text;
}

function quoteSchema(schema: unknown): string {
  if (typeof schema !== 'string' || schema === '' || schema.includes('\0')) {
    throw new TypeError('Each item of the session setting "search_path" must be a schema\'s name.');
  }
  return `"${schema.replaceAll('"', '""')}"`;
}
