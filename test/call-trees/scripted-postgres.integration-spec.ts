import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import pg from 'pg';
import Cursor from 'pg-cursor';
import { postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { ScriptedPostgres } from '../support/scripted-postgres/scripted-postgres.js';
import { describeWithServer } from '../support/servers.js';

/** Sends each step, and notes its results or its error, and the status after it. */
async function transcript(client: pg.Client, steps: { text: string; way: string }[]) {
  let status;
  client.connection.on('readyForQuery', (message) => (status = message.status));
  await client.connect();
  const ways = {
    simple: (text) => client.query(text),
    extended: (text) => client.query({ text, queryMode: 'extended' } as any),
    named: (text) => client.query({ text, name: `s${steps.findIndex((s) => s.text === text)}` }),
    async cursor(text) {
      const cursor = client.query(new Cursor(text));
      const rows = [await cursor.read(1), await cursor.read(2)];
      await cursor.close();
      return { rows };
    },
  };
  const seen: unknown[] = [];
  for (const { text, way } of steps) {
    const answer = await ways[way](text).then(
      (results) => [results].flat().map(({ command, rows }) => ({ command, rows })),
      (error) => error.code,
    );
    // An error arrives before the status does.
    await client.query('');
    seen.push({ text, way, answer, status });
  }
  await client.end();
  return seen;
}

describeWithServer('DATABASE_URL', 'the scripted PostgreSQL', (url) => {
  const server = useDatabase(postgres, url);
  const { table } = server;
  const statement = fc.constantFrom(
    ...['BEGIN', 'BEGIN', 'BEGIN', 'COMMIT', '/* a /* b */ c */ ROLLBACK', 'COMMIT AND CHAIN'],
    ...['a', 'b'].flatMap((name) =>
      ['SAVEPOINT', 'SAVEPOINT', 'RELEASE', 'ROLLBACK TO'].map((verb) => `${verb} ${name}`),
    ),
    ...[1, 2, 3].map((id) => `INSERT INTO ${table} (id) VALUES (${id})`),
    `DELETE FROM ${table} WHERE id > 1`,
    `SELECT id, n FROM ${table} ORDER BY id`,
    "SELECT set_config('app.tenant', 'local', true)",
    "SELECT set_config('app.tenant', 'session', false)",
    "SELECT current_setting('app.tenant', true) AS tenant",
    'RESET ALL',
    'SELECT n FROM generate_series(1, 4) n',
  );
  const step = fc.oneof(
    fc.record({ text: statement, way: fc.constantFrom('simple', 'extended', 'named', 'cursor') }),
    fc.record({
      text: fc.array(statement, { minLength: 1, maxLength: 3 }).map((all) => all.join('; ')),
      way: fc.constant('simple'),
    }),
  );

  it('answers random statements as the real one does', async () => {
    const steps = fc.array(step, { minLength: 10, maxLength: 30 });
    const property = fc.asyncProperty(steps, async (script) => {
      await server.admin.query(`DELETE FROM ${table}`);
      const [scripted, real] = await Promise.all([
        transcript(new pg.Client(new ScriptedPostgres().config), script),
        transcript(new pg.Client(url), script),
      ]);
      expect(scripted).toEqual(real);
    });
    await fc.assert(property, {
      seed: 1,
      numRuns: 25,
      endOnFailure: true,
      includeErrorInReport: true,
    });
  }, 120_000);
});
