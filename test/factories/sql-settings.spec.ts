import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { mysqlFactory } from 'nestjs-pool/mysql';
import { postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';
import { MYSQL_FORMAT, toConnectionOptions } from '../../lib/drivers/mysql/connection-config.js';
import { POSTGRES_FORMAT, toClientConfig } from '../../lib/drivers/postgres/client-config.js';
import { toDriverConfig } from '../../lib/sql/factory/driver-config.js';

// Nothing here connects: settings are refused, or shown as the driver would read them.
const environment = process.env;
beforeEach(() => {
  process.env = Object.fromEntries(
    Object.entries(environment).filter(([n]) => !n.startsWith('PG')),
  );
});
afterEach(() => {
  process.env = environment;
  jest.restoreAllMocks();
});

describe.each<any>([
  ['postgresFactory', postgresFactory, POSTGRES_FORMAT, 'postgres://app@127.0.0.1:1/shop'],
  ['mysqlFactory', mysqlFactory, MYSQL_FORMAT, 'mysql://app@127.0.0.1:1/shop'],
])('the settings of %s', (_, factory, format, url) => {
  const { urlOption } = format;
  const host = '127.0.0.1';

  it.each<any>([
    [{ [urlOption]: undefined, ssl: false }, 'an empty connection string'],
    [{ [urlOption]: '', user: 'app' }, 'an empty connection string'],
    [{ host: undefined, database: 'shop' }, 'an empty host'],
    [{ host: ' ', database: 'shop' }, 'an empty host'],
    [{ user: undefined }, 'name no server'],
    ['sql://', 'name no server'],
    [[url], 'no connection settings'],
    [{ host, port: NaN }, 'a port that is not a number'],
    [{ host, port: '54 32' }, 'a port that is not a number'],
    [{ host: url }, 'a URL as its host'],
    [{ host, password: 1234 }, 'a password that is neither'],
    [{ host, password: Promise.resolve('hunter2') }, 'a password that is neither'],
    [{ url }, `named url, which the driver calls ${urlOption}`],
    [{ host, username: 'app' }, 'named username, which the driver calls user'],
    [{ [urlOption]: url, host: 'localhost' }, 'one host in its URL and another beside it'],
    [{ [urlOption]: url, port: 2 }, 'one port in its URL and another beside it'],
  ])('refuses %j', (source, reason) => {
    expect(() => factory(source)).toThrow(reason);
  });

  it.each<any>([
    [{ [urlOption]: undefined }, 'an empty connection string'],
    [{ ssl: false }, 'settings that name no server'],
    [{ host, user: undefined }, 'an empty user'],
  ])('gives an unknown key no default for %j', (found, reason: any) => {
    process.env.PGHOST = host;
    expect(() => toDriverConfig(found, format, 'nobody')).toThrow(`key "nobody", ${reason}`);
  });

  it("says so when settings with nothing unset lead to the driver's default server", () => {
    const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    expect(toDriverConfig({}, format)).toEqual({});
    expect(warn.mock.calls).toEqual([[expect.stringContaining('connects to this machine')]]);
  });

  it('reads a time with its unit, which the driver would drop', () => {
    const [name] = format.durations;
    expect(toDriverConfig({ host, [name]: '5s' }, format)).toEqual({ host, [name]: 5000 });
    expect(() => toDriverConfig({ host, [name]: 'soon' }, format)).toThrow('not a duration');
  });

  it('takes either a URL or its parts, whichever is set', () => {
    const unset = { host: undefined, database: undefined, password: '' };
    expect(toDriverConfig({ [urlOption]: url, ...unset }, format)).toEqual({ [urlOption]: url });
    expect(toDriverConfig({ [urlOption]: undefined, host }, format)).toEqual({ host });
  });

  it('reads values as an env file has them, but leaves a password as it is', () => {
    const typed = { host: `"${host}"\n`, port: ' 1 ', ssl: 'false', password: ' "a" ' };
    expect(toDriverConfig(typed, format)).toEqual({ ...typed, host, port: 1, ssl: false });
    expect(toDriverConfig(`'${url}'`, format)).toEqual({ [urlOption]: url });
  });

  it("warns that the size of the driver's own pool has no effect", () => {
    const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    factory({ host, max: 20 });
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/ignores "max".*Set maxTotal/)]]);
  });

  it('lists every fault in its options, and takes a blank one as unset', () => {
    const make = () => factory(url, { resetquery: 'x', validationQuery: 1 });
    expect(make).toThrow(TypeError);
    expect(make).toThrow(/Did you mean resetQuery.*validationQuery is 1/s);
    expect(factory(url, { resetQuery: ' ' }).defaults.createBackoffMillis).toBe(1000);
  });
});

describe('what pg is given', () => {
  const url = 'postgres://app@127.0.0.1/shop';
  function read(source): any {
    const config = toDriverConfig(source, POSTGRES_FORMAT);
    return new pg.Client(toClientConfig(config, (settings) => new pg.Client(settings)));
  }

  it('keeps the settings on which the URL is silent', () => {
    const password = () => 'secret';
    const client = read({ connectionString: `${url}?application_name=a`, password, port: 1 });
    expect(client).toMatchObject({ user: 'app', host: '127.0.0.1', port: 1, database: 'shop' });
    expect(client.password).toBe(password);
    expect(client.connectionParameters.application_name).toBe('a');
    expect(read({ connectionString: 'postgres://127.0.0.1', database: 'b' }).database).toBe('b');
  });

  it.each([
    'postgres://app:p%40ss@127.0.0.1:1/my%20shop?statement_timeout=5&options=-c%20a.b%3Dc',
    'postgres://app:secret@/shop?host=/run/postgresql',
    'postgres://app@%2Frun%2Fpostgresql/shop',
    'postgres://app@127.0.0.1?sslmode=no-verify',
    'socket://app@/run/postgresql?db=shop',
    '/run/postgresql shop',
  ])('reads %s alone as pg does', (text) => {
    const [ours, plain] = [read(text), new pg.Client(text) as any];
    expect(ours.connectionParameters).toEqual(plain.connectionParameters);
    expect(ours.password).toBe(plain.password);
  });

  it("adds TLS options to the URL's sslmode, on every connection", () => {
    const source = { connectionString: `${url}?sslmode=verify-full`, ssl: { ca: 'a', key: 'b' } };
    for (const { ssl } of [read(source), read(source)]) {
      expect([ssl.ca, ssl.key]).toEqual(['a', 'b']);
    }
    expect(read(`${url}?ssl=false`).ssl).toBe(false);
  });

  it.each<any>([
    [{ connectionString: url, database: 'other' }, 'one database in its URL'],
    [{ connectionString: `${url}?statement_timeout=1`, statement_timeout: 2 }, 'one statement_t'],
    [{ connectionString: `${url}?sslmode=disable`, ssl: { ca: 'a' } }, 'disagree'],
    [{ connectionString: `${url}?sslmode=verify-full`, ssl: false }, 'disagree'],
    [{ host: '127.0.0.1', ssl: 'maybe' }, 'must be true, false or TLS options'],
    [{ host: '127.0.0.1', database: undefined }, 'an empty database'],
  ])('refuses %j', (source, reason) => {
    expect(() => read(source)).toThrow(reason);
  });

  it('takes its server from PGHOST, when the settings leave it out', () => {
    process.env.PGHOST = '127.0.0.2';
    expect(read({}).host).toBe('127.0.0.2');
  });

  it('refuses pg-native', () => {
    process.env.NODE_PG_FORCE_NATIVE = '1';
    expect(() => postgresFactory(url)).toThrow('does not work with pg-native');
  });
});

describe('what mysql2 is given', () => {
  const uri = 'mysql://app@127.0.0.1/shop';
  const read = async (source) => toConnectionOptions(toDriverConfig(source, MYSQL_FORMAT));

  it("lets a database override the URL's, and finds a password in its query", async () => {
    expect(await read({ uri: `${uri}?password=secret`, database: 'other' })).toMatchObject({
      database: 'other',
      password: 'secret',
    });
  });

  it('uses TLS when asked to, or refuses', async () => {
    expect((await read({ uri, ssl: 'true' })).ssl).toEqual({});
    await expect(read(`${uri}?ssl-mode=REQUIRED`)).rejects.toThrow('would connect without TLS');
  });

  it('refuses a password function that gives nothing', async () => {
    await expect(read({ uri, password: () => undefined })).rejects.toThrow('must give a string');
  });
});
