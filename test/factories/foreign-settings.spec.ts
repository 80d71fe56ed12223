import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { mysqlFactory } from 'nestjs-pool/mysql';
import { postgresFactory } from 'nestjs-pool/postgres';

afterEach(() => jest.restoreAllMocks());

describe.each([postgresFactory, mysqlFactory] as any[])("%p with an ORM's settings", (factory) => {
  const warningsOf = (settings) => {
    const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    factory({ host: '127.0.0.1', port: 1, ...settings });
    return warn.mock.calls.map(([message]) => message);
  };

  it.each([
    { extra: { ssl: { ca: 'secret' } } },
    { dialectOptions: { ssl: true }, ssl: false },
    { sslmode: 'require' },
    { sslMode: 'VERIFY_IDENTITY' },
    { tls: 'true' },
  ])('refuses %j, which would connect without TLS', (settings) => {
    expect(() => warningsOf(settings)).toThrow(/named [\w.]+, which the driver calls ssl/);
  });

  it.each([{ sslmode: 'disable' }, { tls: 'false' }, { sslmode: 'require', ssl: {} }])(
    'takes %j',
    (settings) => expect(warningsOf(settings)).toEqual([]),
  );

  it.each([
    [{ extra: { statement_timeout: 5 } }, /"extra".*beside the others/],
    [{ poolSize: 5 }, /"poolSize".*maxTotal/],
    [{ resetQuery: 'DO 0' }, /"resetQuery".*second argument/],
  ])('warns that it ignores %j', (settings, message) => {
    expect(warningsOf(settings)).toEqual([expect.stringMatching(message)]);
  });
});
