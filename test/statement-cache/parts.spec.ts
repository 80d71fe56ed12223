import { describe, expect, it } from '@jest/globals';
import { postgresFactory } from 'nestjs-pool/postgres';
import pg from 'pg';
import { CachePolicy } from '../../lib/drivers/postgres/statement-cache/cache-policy.js';
import { readText } from '../../lib/drivers/postgres/statement-cache/read-text.js';
import { StatementCache } from '../../lib/drivers/postgres/statement-cache/statement-cache.js';

const URL = 'postgres://app@127.0.0.1:1/unused';

describe('the options', () => {
  const statsOf = (options) => (postgresFactory(URL, options) as any).statementCache;

  it.each([true, 'true', ' ON ', '1', () => true])('take %p for on', (value) => {
    expect(statsOf({ poolPreparedStatements: value })).toBeDefined();
  });

  it.each([false, 'false', '0', '', undefined])('take %p for off', (value) => {
    expect(statsOf({ poolPreparedStatements: value })).toBeUndefined();
  });

  it.each([
    [{ poolPreparedStatements: 'maybe' }, /poolPreparedStatements.*true, false or a function/],
    [{ maxOpenPreparedStatements: 1 }, /maxOpenPreparedStatements.*2 or more/],
    [{ maxOpenPreparedStatements: 'many' }, /maxOpenPreparedStatements.*whole number/],
    [{ poolPreparedStatement: true }, /poolPreparedStatements/],
  ])('refuse %j', (options, message) => expect(() => statsOf(options)).toThrow(message));
});

describe("reading a statement's text", () => {
  it.each([
    ['SELECT a, b FROM t WHERE c IN (d, e) ORDER BY f, g', ['t']],
    ['select * from "A b"."c""d" x, ONLY u JOIN v ON f(p, q), w', ['"A b"."c""d"', 'u', 'v', 'w']],
    ['SELECT * FROM ((a JOIN b ON true) JOIN c ON true), d', ['a', 'b', 'c', 'd']],
    ['SELECT (SELECT x FROM a), y FROM /* /* */ FROM no */ b -- FROM no', ['a', 'b']],
    ["INSERT INTO s . t (a, b) VALUES ($1, 'FROM no') RETURNING a, b", ['s.t']],
    ['UPDATE t SET a = 1.5, b = $1 FROM u, é WHERE a IS DISTINCT FROM b', ['t', 'u', 'é']],
    ['WITH gone AS (DELETE FROM t USING u, v RETURNING *) TABLE w', ['t', 'u', 'v', 'w']],
    ['MERGE INTO t USING u ON a = $1 WHEN MATCHED THEN DELETE', ['t', 'u']],
    ['INSERT INTO t VALUES ($1) ON CONFLICT (a) DO UPDATE SET a = 1, b = 2', ['t', 'SET']],
    ['SELECT * FROM set, update', ['set', 'update']],
  ])('finds the tables of %s', (text, tables) => {
    expect([...readText(text)!.tables.keys()]).toEqual(tables);
  });

  it('finds the functions, as the catalog names them', () => {
    expect(readText('SELECT Lower(a), s."Own" /* */ ($1)')!.functions).toEqual(['lower', 'Own']);
  });

  it.each(["'paid'", "'1 day'", "'v2'", "'it''s'", "'known'"])(
    'takes the literal %s',
    (literal) => {
      expect(readText(`SELECT ${literal}, $1`)).toBeDefined();
    },
  );

  it.each([
    "SELECT ' NOW '",
    "SELECT '[today,)'",
    "SELECT '1/2/03'",
    "SELECT '20200101'",
    "SELECT '12:00'",
    "SELECT E'\\x6eow'",
    "SELECT U&'now'",
    'SELECT $$now$$',
    "SELECT 'no'\n'w'",
    'CALL p($1)',
    '/* first */ EXPLAIN SELECT $1',
  ])('refuses %s', (text) => expect(readText(text)).toBeUndefined());
});

it('keeps no more memory after a million different texts, large ones too', () => {
  const policy = CachePolicy.from({ poolPreparedStatements: true })!;
  const cache = new StatementCache({ object: new pg.Client(URL) }, policy);
  const heap = () => (globalThis.gc!(), process.memoryUsage().heapUsed);
  const send = (text: string) => cache.queryFor({ text, values: [1] }, () => {});

  const before = heap();
  for (let n = 0; n < 1_000_000; n++) send(`SELECT $1, ${n}`);
  for (let n = 0; n < 500; n++) send(`SELECT $1, ${n}`.padEnd(n % 10 ? 30_000 : 1_000_000));
  expect(heap() - before).toBeLessThan(4e6);
  send('SELECT $1');
  expect(policy.stats.missCount).toBe(1_000_501);
}, 120_000);
