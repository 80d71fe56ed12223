import { describe, expect, it } from '@jest/globals';
import { MYSQL_SYNTAX } from '../../lib/drivers/mysql/mysql.syntax.js';
import { POSTGRES_SYNTAX } from '../../lib/drivers/postgres/postgres.syntax.js';
import { parseControls } from '../../lib/sql/parse-controls.js';

const kindsIn = (text: string, syntax) =>
  parseControls(text, syntax)
    ?.map(({ kind }) => kind)
    .join(' ');

describe('the statements that affect a transaction', () => {
  it.each([
    ['SELECT 1', undefined],
    ['/* app */ SELECT 1; SELECT 2', undefined],
    ["SELECT ';commit'", undefined],
    ["SELECT E'\\';commit;'", undefined],
    ['DO $x$ BEGIN NULL; COMMIT; END $x$', undefined],
    ['CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END', undefined],
    ["COMMIT PREPARED 'a'", undefined],
    ['SELECT 1 /* ; commit', undefined],
    ['-- note\nbegin work;', 'begin'],
    ['BEGIN; SET LOCAL a.b = 1; END', 'begin other commit'],
    ['/* a */ SET TRANSACTION READ ONLY', 'setModes'],
    ['abort', 'rollback'],
    ['/* a /* b */ c */ COMMIT', 'commit'],
    ['/* a /* b */ ; COMMIT */ SELECT 1', undefined],
    ["SELECT name'\\'; COMMIT", 'other commit'],
    ['SELECT a$b$; COMMIT', 'other commit'],
    ['CREATE RULE r AS ON INSERT TO a DO (NOTIFY a; END)', undefined],
    ["PREPARE TRANSACTION 'a'", 'implicitCommit'],
    ['PREPARE transaction AS SELECT 1', undefined],
    ['savepoint "A"; rollback to a; release a', 'savepoint rollbackTo other'],
  ])('on PostgreSQL, of %j, are %s', (text, kinds) => {
    expect(kindsIn(text, POSTGRES_SYNTAX)).toBe(kinds);
  });

  it.each([
    ["SELECT 'a\\'; COMMIT; --'", undefined],
    ['CREATE TEMPORARY TABLE a (id int)', undefined],
    ['BEGIN NOT ATOMIC SELECT 1; COMMIT; END', undefined],
    ['CREATE PROCEDURE p() BEGIN SELECT 1; COMMIT; END', 'implicitCommit'],
    ['# note\nTRUNCATE a', 'implicitCommit'],
    ['START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY', 'begin'],
    ['ROLLBACK AND NO CHAIN NO RELEASE', 'rollback'],
    ['/*!50003 CREATE*/ /*!50003 TRIGGER t */', 'implicitCommit'],
    ['ANALYZE TABLE a', 'implicitCommit'],
    ['ANALYZE SELECT 1', undefined],
    ['CHECKSUM TABLE a', undefined],
    ['SELECT 1--1; COMMIT', 'other commit'],
  ])('on MySQL, of %j, are %s', (text, kinds) => {
    expect(kindsIn(text, MYSQL_SYNTAX)).toBe(kinds);
  });

  it('come with their modes', () => {
    const text = 'BEGIN TRANSACTION ISOLATION LEVEL Repeatable  Read READ ONLY; COMMIT AND CHAIN';
    expect(parseControls(text, POSTGRES_SYNTAX)).toMatchObject([
      { isolation: 'repeatable read', readOnly: true },
      { chains: true },
    ]);
  });
});
