import { describe, expect, it } from '@jest/globals';
import { postgresFactory } from 'nestjs-pool/postgres';

const URL = 'postgres://127.0.0.1/unused';
const wanted = (settings) => postgresFactory(URL, { session: () => settings }).session!.wanted();

/** What they do on a server is tested in test/orms. */
describe('session settings', () => {
  it('are the same whatever their order, case and type', () => {
    expect(wanted({ role: 'r', 'App.Tenant ': 7, x: undefined })).toBe(
      wanted({ 'app.tenant': '7', role: 'r' }),
    );
    expect(wanted({ 'app.tenant': 'a' })).not.toBe(wanted({ 'app.tenant': 'a ' }));
    expect([wanted(undefined), wanted({}), wanted({ role: null })]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });

  it.each([
    [Promise.resolve({}), /must not be async/],
    ['acme', /must return an object/],
    [new Map([['app.tenant', 'a']]), /must return an object/],
    [{ 'app tenant': 'a' }, /not the name of a PostgreSQL setting/],
    [{ 'app.tenant': { id: 1 } }, /must be a string/],
    [{ 'app.tenant': ['a'] }, /must be a string/],
    [{ 'app.tenant': 'a\0b' }, /null character/],
    [{ role: 'none' }, /login role/],
    [{ search_path: [undefined] }, /a schema's name/],
  ])('refuse %p', (settings, message) => {
    expect(() => wanted(settings)).toThrow(message);
  });

  it('need a function and a known scope', () => {
    const make = (options) => () => postgresFactory(URL, options);
    expect(make({ session: { role: 'r' } })).toThrow(
      /session is an object, but must be a function/,
    );
    expect(make({ session() {}, sessionScope: 'local' })).toThrow(/"connection" or "transaction"/);
    expect(make({ session() {}, sessionScope: ' Transaction ' })).not.toThrow();
  });
});
