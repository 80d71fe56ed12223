import { describe, expect, it } from '@jest/globals';
import { MYSQL_SYNTAX } from '../../lib/drivers/mysql/mysql.syntax.js';
import * as effects from '../../lib/sql/replicas/statement-effects.js';

const mayWrite = (text?: string) => effects.mayWrite(text, MYSQL_SYNTAX);

describe('what counts as a write', () => {
  it.each([
    'INSERT INTO a VALUES (1)',
    ' /* app */ -- note\n update a set b = 1 returning b',
    'WITH moved AS (DELETE FROM a RETURNING *) SELECT * FROM moved',
    'SELECT * INTO b FROM a',
    'SELECT 1; TRUNCATE a',
    'SET x = 1; DELETE FROM a',
    'SELECT place_order($1)',
    'select * from shop."place_order"($1)',
    "SELECT nextval('ids') FROM a",
    'EXPLAIN ANALYZE DELETE FROM a',
    'CALL archive()',
    'COPY a FROM STDIN',
    'CREATE TABLE a (id int)',
    '/*! DELETE FROM a */',
    'BEGIN',
    'START TRANSACTION ISOLATION LEVEL SERIALIZABLE',
    undefined,
  ])('%j does', (text) => expect(mayWrite(text)).toBe(true));

  it.each([
    'SELECT 1',
    'select count(*), updated_at from a where id in (1, 2);  ',
    '/* app */ (SELECT a."update", `delete` FROM a) UNION (SELECT 1, 2)',
    'WITH b AS (SELECT * FROM a) SELECT * FROM b',
    'SELECT * FROM unnest($1::int[])',
    'SHOW TABLES',
    "SET time_zone = '+00:00'",
    'COMMIT',
  ])('%j does not', (text) => expect(mayWrite(text)).toBe(false));

  it.each(['/*', '/**/', '; ', ' ', 'from ', '(', '--\n'])('reads megabytes of %j', (piece) => {
    const filler = piece.repeat(2_000_000 / piece.length);

    expect(mayWrite(`${filler}DELETE`)).toBe(true);
    expect(mayWrite(`SELECT ${filler} UPDATE`)).toBe(true);
  });
});
