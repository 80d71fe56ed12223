import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { useDatabase } from '../integration/postgres-mysql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { programs, Run } from './program.js';
import { onMysql, onPostgres } from './subjects.js';

const seed = Number(process.env.POOL_SEED ?? 1);
const numRuns = Number(process.env.POOL_PROGRAMS ?? 15);
const sample = fc.sample(programs, { seed, numRuns, unbiased: true });

for (const subject of [onPostgres, onMysql]) {
  const { driver } = subject;

  describeWithServer(
    driver.variable,
    `a drop-in and the driver's pool on ${driver.name}`,
    (url) => {
      const server = useDatabase(driver, url);
      const table = `${server.schema}.compared`;

      async function play(program, makePool: (source: object) => unknown) {
        await server.admin.query(`DROP TABLE IF EXISTS ${table}`);
        await server.admin.query(`CREATE TABLE ${table} (id int PRIMARY KEY, n int DEFAULT 0)`);
        const run = new Run(subject, server, table);
        const trace = await run.play(makePool(subject.source(url, run.onSocket)), program);
        return [...trace, await driver.rows(server.admin, `SELECT * FROM ${table} ORDER BY id`)];
      }

      it.each([...sample.keys()])(`agree on program %i of seed ${seed}`, async (index) => {
        const program = sample[index];
        const { max } = program;
        const abandoned = index % 2 ? undefined : null;
        const expected = await play(program, (source) => subject.own(source, max));
        const config = { maxTotal: max, maxWaitMillis: 30_000 };
        const actual = await play(program, (source) =>
          subject.dropIn(server.pool({ source, config, abandoned })),
        );
        // Step by step, since all that follows the first difference is noise.
        for (const [step, seen] of actual.entries()) expect(seen).toEqual(expected[step]);
        expect(actual).toHaveLength(expected.length);
      });
    },
  );
}
