import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { buildSample } from './build-sample.js';
import { dropKeys, dropSchemas, newNamespace } from './namespace.js';
import { SampleProcess } from './sample-process.js';

const read = (name: string) =>
  readFileSync(new URL(`../../monitoring/${name}`, import.meta.url), 'utf8');

/** Spells out the choice of prefix, and leaves out the unit that only a collector adds. */
function wordsIn(text: string) {
  const spelt = text.replaceAll('(_seconds)?', '').replace(/\((\w+)\|(\w+)\)(\w+)/g, '$1$3 $2$3');
  return [...new Set(spelt.match(/\b(db_client|nestjs_pool|error)_\w+/g))];
}

describeWithServer('DATABASE_URL', 'the files in monitoring/', (databaseUrl) =>
  describeWithServer('REDIS_URL', 'with every kind of pool', (redisUrl) => {
    const build = buildSample();
    const namespace = newNamespace();
    let sample: SampleProcess;
    let exported: string[];

    beforeAll(async () => {
      const env = { DATABASE_URL: databaseUrl, REDIS_URL: redisUrl, SAMPLE_NAMESPACE: namespace };
      sample = new SampleProcess(build, { ...env, REDIS_BUDGET: '8' });
      await sample.listening();
      // A histogram has no series until it has a value, and the first objects are not timed.
      await sample.post('/dashboard/load');
      await until(async () => {
        await sample.metric('db_client_connection_create_time_count', 'db');
        await sample.metric('nestjs_pool_object_create_time_count', 'cpu');
      }, 20_000);
      exported = wordsIn((await sample.get('/metrics')).body.replace(/^#.*/gm, ''));
    }, 60_000);
    afterAll(async () => {
      await sample.stop();
      await Promise.all([dropSchemas(databaseUrl, namespace), dropKeys(redisUrl, namespace)]);
    });

    it.each(['grafana-dashboard.json', 'prometheus-alerts.yaml'])(
      '%s names only metrics and labels that the sample exports',
      (file) => {
        const named = wordsIn(read(file));

        expect(named).toEqual(
          expect.arrayContaining(['db_client_connection_timeouts_total', 'nestjs_pool_paused']),
        );
        expect(named.filter((name) => !exported.includes(name))).toEqual([]);
      },
    );
  }),
);
