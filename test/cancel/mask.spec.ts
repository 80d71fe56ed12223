import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import mysql from 'mysql2';
import pg from 'pg';
import { MYSQL_SYNTAX } from '../../lib/drivers/mysql/mysql.syntax.js';
import { POSTGRES_SYNTAX } from '../../lib/drivers/postgres/postgres.syntax.js';
import { maskStatement, MAX_STATEMENT_LENGTH } from '../../lib/sql/mask-statement.js';

const onPostgres = (text: string) => maskStatement(text, POSTGRES_SYNTAX);
const onMysql = (text: string) => maskStatement(text, MYSQL_SYNTAX);

/** Values that hold a secret among everything that could end a string or a comment early. */
const values = fc
  .array(fc.constantFrom('SECRET', ...`' " \\ \` $$ $a$ /* */ -- # ? ;`.split(' '), ' ', '\n'))
  .map((parts) => parts.join(''));

describe.each([
  ['PostgreSQL', onPostgres],
  ['MySQL', onMysql],
])('a masked statement on %s', (_, mask) => {
  it.each([
    ["SELECT * FROM t1 WHERE a = 'x' AND b = 42", 'SELECT * FROM t1 WHERE a = ? AND b = ?'],
    ["SELECT 'it''s', '', 'a\\\\b', 1", 'SELECT ?, ?, ?, ?'],
    ['SELECT 1.5e-10, .5, -7, 0xFF, 1_000, a-1', 'SELECT ?, ?, ?, ?, ?, a-?'],
    ["SELECT X'1F', b'01', N'name'", 'SELECT ?, ?, ?'],
    [
      'UPDATE t SET a = true, b = NULL WHERE c IS NULL',
      'UPDATE t SET a = ?, b = ? WHERE c IS NULL',
    ],
    ["/* user='ann' */ SELECT\n\t a -- it's ann\n FROM t", 'SELECT a FROM t'],
    ["SELECT 'never closed", 'SELECT ?'],
    ['SELECT a /* never closed', 'SELECT a…'],
    ["SELECT 'a\\', ' , secret, '", 'SELECT ?…'],
    ["SELECT a LIKE '%'secret'%'", 'SELECT a LIKE ?…'],
    ['SET app.tenant = acme', 'SET app.tenant =…'],
    ['BEGIN; SET LOCAL app.tenant TO acme', 'BEGIN; SET LOCAL app.tenant TO…'],
    ['SELECT größe FROM 表', 'SELECT größe FROM 表'],
    ['', ''],
    ['SELECT 1$$secret$$', 'SELECT ?…'],
  ])('shows %j as %j', (text, shown) => expect(mask(text)).toBe(shown));

  it.each(['a', 'a, ', "'", "''", '\\', '/*', '/**/', '$a', '"', '`', '1', ' ', '--\n', 'set a '])(
    'stays within its length for megabytes of %j',
    (piece) => {
      const shown = mask(`SELECT ${piece.repeat(3_000_000)}`);
      expect(shown.length).toBeLessThanOrEqual(MAX_STATEMENT_LENGTH);
      expect(shown).toMatch(/^SELECT.*…$/);
    },
  );
});

describe('masking on PostgreSQL', () => {
  it.each([
    ['SELECT "a b" FROM "T" WHERE id = $1', 'SELECT "a b" FROM "T" WHERE id = $1'],
    ["SELECT $$it's$$, $fn$ $$ x $fn$, a$b$ FROM t", 'SELECT ?, ?, a$b$ FROM t'],
    ["SELECT E'a\\nb', U&'d\\0061t'", 'SELECT ?, ?'],
    ['SELECT /* a /* b */ secret */ c', 'SELECT c'],
    ["SELECT a #> '{b}' --x\r, c", 'SELECT a #> ? , c'],
    ['SELECT "a\nb"', 'SELECT "a b"'],
  ])('shows %j as %j', (text, shown) => expect(onPostgres(text)).toBe(shown));

  it('shows no value, however it is quoted', () => {
    const quoted = values.chain((value) =>
      fc.constantFrom(
        pg.escapeLiteral(value),
        `'${value.replaceAll("'", "''")}'`,
        `E'${value.replace(/['\\]/g, '\\$&')}'`,
        `$tag$${value}$tag$`,
        `/* ${value.replace(/[*/]/g, '')} /* ${value.replace(/[*/]/g, '')} */ SECRET */`,
        `-- ${value.replaceAll('\n', '')}\n`,
      ),
    );
    const hides = (all: string[]) => !onPostgres(`SELECT ${all.join(', ')}`).includes('SECRET');
    fc.assert(fc.property(fc.array(quoted), hides), { seed: 22, numRuns: 2000 });
  });
});

describe('masking on MySQL', () => {
  it.each([
    ['SELECT `a b`, "text" FROM `T` WHERE id = ?', 'SELECT `a b`, ? FROM `T` WHERE id = ?'],
    ["SELECT a # it's\r secret\n, _utf8mb4'x'", 'SELECT a , _utf8mb4?'],
    ["SELECT /*!50000 '*/ secret' */ a", 'SELECT…'],
    ["SELECT `never closed, 'secret'", 'SELECT…'],
    ['SELECT a --secret', 'SELECT a…'],
  ])('shows %j as %j', (text, shown) => expect(onMysql(text)).toBe(shown));

  it('shows nothing that mysql2 has put into the text', () => {
    const date = new Date(0);
    expect(onMysql(mysql.format('CALL p(?)', [[-1.5, 10n, false, null, date, Buffer.of(1)]]))).toBe(
      'CALL p(?, ?, ?, ?, ?, ?)',
    );
    const placed = values.chain((value) =>
      fc.constantFrom(
        ...['?', '/* ? */', '/*! ? */', '-- ?\n', '# ?\n'].map((place) =>
          place.replace('?', () => mysql.escape(value)),
        ),
        `"${value.replace(/["\\]/g, '$&$&')}"`,
      ),
    );
    const hides = (all: string[]) => !onMysql(`SELECT ${all.join(', ')}`).includes('SECRET');
    fc.assert(fc.property(fc.array(placed), hides), { seed: 22, numRuns: 2000 });
  });
});
