import { describe, expect, it } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { outcomeOf, repeat, useCacheDatabase, WARM } from './fixture.js';

interface Case {
  text: string;
  values: unknown[];
  before?: string;
  /** Made from another connection. */
  change?: string;
  /** Made on the statement's own connection. */
  own?: string;
  next?: unknown[];
  isNeverCached?: boolean;
}

const READ = { text: 'SELECT * FROM t WHERE id = $1', values: [1] };
const READ_S = { text: 'SELECT s FROM t WHERE id = $1', values: [1] };
const set = (column: string, value: unknown) => ({
  text: `UPDATE t SET ${column} = $1`,
  values: [value],
});
const retype = (column: string, type: string) => `ALTER TABLE t ALTER ${column} TYPE ${type}`;
const HIDE = "CREATE TEMP TABLE t AS SELECT 1 AS id, 'temp'::varchar(10) AS s";
const NOON = '2020-01-01 12:00+05';

const CASES: Record<string, Case> = {
  'a column is added under SELECT *': { ...READ, change: 'ALTER TABLE t ADD b int' },
  'a column is renamed under SELECT *': { ...READ, change: 'ALTER TABLE t RENAME s TO z' },
  'a listed column is widened': { ...READ_S, change: retype('s', 'varchar(50)') },
  'a listed column is dropped': { ...READ_S, change: 'ALTER TABLE t DROP s' },
  'the table is dropped': { ...READ, change: 'ALTER TABLE t RENAME TO gone' },
  'the table is swapped for another': {
    ...READ_S,
    change: 'DROP TABLE t; CREATE TABLE t AS TABLE other.t',
  },
  'int becomes bigint': {
    text: 'INSERT INTO t (id) VALUES ($1)',
    values: [2],
    change: retype('id', 'bigint'),
    next: [3e9],
  },
  'varchar becomes uuid': {
    text: 'DELETE FROM t WHERE s = $1',
    values: ['x'],
    change: retype('s', 'uuid USING NULL'),
    next: ['00000000-0000-0000-0000-000000000000'],
  },
  'timestamp becomes timestamptz': { ...set('at', NOON), change: retype('at', 'timestamptz') },
  'timestamptz becomes timestamp': {
    ...set('at', NOON),
    before: retype('at', 'timestamptz'),
    change: retype('at', 'timestamp'),
  },
  'int becomes text': { ...set('id', '007'), change: retype('id', 'text') },
  'real becomes double precision': { ...set('x', 0.1), change: retype('x', 'float8') },
  'real becomes int': { ...set('x', 1.5), change: retype('x', 'int') },
  'varchar becomes citext': {
    text: 'SELECT id FROM t WHERE s = $1',
    values: ['PUBLIC'],
    before: 'CREATE EXTENSION citext',
    change: retype('s', 'citext'),
  },
  'a column of a joined table changes': {
    text: 'SELECT a.id FROM (t a CROSS JOIN (SELECT 1) n), ONLY "other" . t b WHERE b.at = $1',
    values: [NOON],
    before: "UPDATE other.t SET at = '2020-01-01 07:00'",
    change: 'ALTER TABLE other.t ALTER at TYPE timestamptz',
  },
  'a column of a view changes': {
    text: 'SELECT id FROM v WHERE at = $1',
    values: [NOON],
    before: "CREATE VIEW v AS SELECT 1 AS id, '2020-01-01 07:00'::timestamp AS at",
    change: "DROP VIEW v; CREATE VIEW v AS SELECT 1 AS id, '2020-01-01 07:00'::timestamptz AS at",
  },
  'an enum is made again': {
    ...set('e', 'a'),
    change: `ALTER TYPE kind RENAME TO old; CREATE TYPE kind AS ENUM ('a', 'b');
      ${retype('e', 'kind USING e::text::kind')}; DROP TYPE old`,
  },
  'search_path gives a table of the same shape': { ...READ_S, own: 'SET search_path = other' },
  'search_path gives another enum': { ...set('e', 'a'), own: 'SET search_path = other' },
  'search_path gives another enum in the result': { ...READ, own: 'SET search_path = other' },
  'search_path gives a table that has been migrated': {
    ...set('at', NOON),
    before: 'ALTER TABLE other.t ALTER at TYPE timestamptz',
    own: 'SET search_path = other',
  },
  'a temporary table hides the table': { ...READ_S, own: HIDE },
  "a session's second temporary table hides it": {
    ...READ_S,
    before: 'CREATE TEMP TABLE first ()',
    own: HIDE,
  },
  'DEALLOCATE ALL is run': { ...READ, own: 'DEALLOCATE ALL' },
  'DEALLOCATE ALL is run unseen': { ...READ, own: "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$" },
  'DISCARD ALL is run': { ...READ, own: 'DISCARD ALL' },
  'a value is refused at Bind': { ...READ, next: ['x'] },
  'a value is missing': { text: 'SELECT $1::int, $2::int', values: [1, 2], next: [1] },
  'a value fails as it runs': { text: 'UPDATE t SET x = id / $1', values: [1], next: [0] },
  'a new table hides one further along the path': {
    ...READ_S,
    before: 'DROP TABLE t; SET search_path = public, other',
    change: "CREATE TABLE t AS SELECT 1 AS id, 'new'::varchar(10) AS s",
    isNeverCached: true,
  },
  "a function's argument changes": {
    text: 'SELECT f($1)',
    values: [NOON],
    before: "CREATE FUNCTION f(timestamp) RETURNS text LANGUAGE sql AS 'SELECT $1::text'",
    change: `DROP FUNCTION f;
      CREATE FUNCTION f(timestamptz) RETURNS text LANGUAGE sql AS 'SELECT $1::text'`,
    isNeverCached: true,
  },
  "time passes under the literal 'now'": {
    text: "SELECT 'now'::timestamptz = now() AS moves WHERE $1",
    values: [true],
    isNeverCached: true,
  },
  'TimeZone changes under a literal': {
    text: "SELECT '2020-01-01'::timestamptz AS at WHERE $1",
    values: [true],
    own: "SET TimeZone = 'Asia/Tokyo'",
    isNeverCached: true,
  },
};

const onClient =
  (work) =>
  async ({ db }, change, use) => {
    const client = await db.connect();
    const send = (text: string) => outcomeOf(client.query(text));
    return work(
      send,
      () => change(client),
      () => use(client),
    ).finally(() => client.release());
  };

/** Each runs `change`, then `use`, somewhere in the life of a transaction. */
const PLACES = {
  alone: async ({ db }, change, use) => [await change(db), await use(db)],
  'in the middle of a transaction': onClient(async (send, change, use) => [
    await send('BEGIN'),
    await send('INSERT INTO log VALUES (1)'),
    await change(),
    await use(),
    await send('INSERT INTO log VALUES (2)'),
    await send('COMMIT'),
  ]),
  "under the app's own savepoint": onClient(async (send, change, use) => [
    await send('BEGIN; INSERT INTO log VALUES (1); SAVEPOINT own'),
    await change(),
    await use(),
    await send('ROLLBACK TO own'),
    await use(),
    await send('COMMIT'),
  ]),
  'as the statement that carries BEGIN': async ({ db, pools }, change, use) => {
    const seen = [await change(db)];
    const work = async () =>
      seen.push(
        await use(db),
        await outcomeOf(db.query('SHOW transaction_isolation')),
        await outcomeOf(db.query('INSERT INTO log VALUES (1)')),
      );
    return [seen, await pools.transaction('db', work, { isolation: 'serializable' }).catch(String)];
  },
};

describeWithServer('DATABASE_URL', 'PostgreSQL', (url) => {
  const server = useCacheDatabase(url);

  async function observe(
    isCached: boolean,
    place,
    { text, values, next = values, ...steps }: Case,
  ) {
    await server.reset();
    await server.admin.query('CREATE TABLE other.log (id int); CREATE VIEW log AS TABLE other.log');
    const { db, stats, pool, pools } = await server.open({ poolPreparedStatements: isCached });
    if (steps.before) await db.query(steps.before);
    await repeat(WARM, () => db.query(text, values));
    if (isCached) expect(stats().hitCount > 0).toBe(!steps.isNeverCached);

    const change = async (client) => {
      if (steps.change) await server.admin.query(steps.change);
      return steps.own && outcomeOf(client.query(steps.own));
    };
    const use = (client) => outcomeOf(client.query(text, next));
    const seen = [await place({ db, pools }, change, use)];
    const stored = () =>
      server.admin
        .query('SELECT * FROM public.t', [])
        .then(({ rows }) => rows, String)
        .then(async (rows) => [rows, (await server.admin.query('TABLE other.t')).rows]);
    seen.push(await stored(), (await server.admin.query('TABLE other.log')).rows);
    // Long enough for the statement to be prepared again.
    await repeat(2 * WARM, async () => seen.push(await use(db)));
    seen.push(await stored());

    // As on pg.Pool, some errors cost a connection. The cache must cost none of its own.
    await db.query('SELECT 1');
    seen.push(pool.stats().destroyedCount);
    await server.closePools();
    return seen;
  }

  describe.each(Object.entries(PLACES))('a statement gives its uncached result %s', (_, place) => {
    it.each(Object.entries(CASES))('when %s', async (_, each) => {
      expect(await observe(true, place, each)).toEqual(await observe(false, place, each));
    });
  });
});
