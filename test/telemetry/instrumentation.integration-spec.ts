import { once } from 'node:events';
import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MySQL2Instrumentation } from '@opentelemetry/instrumentation-mysql2';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import mysql2 from 'mysql2';
import pg from 'pg';
import { mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { ormTransaction, useApps } from '../integration/sql-app.fixture.js';
import { fail, failure } from '../sql/sql.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';

const exporter = new InMemorySpanExporter();
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
const tracer = provider.getTracer('test');
const onPg = new PgInstrumentation({ enabled: false });
const onMysql = new MySQL2Instrumentation({ enabled: false });

beforeAll(() => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(provider);
  // Jest has its own require(), which the instrumentations' hooks do not see.
  onPg.getModuleDefinitions()[0].patch!(pg);
  for (const file of onMysql.getModuleDefinitions()[0].files)
    if (file.name.endsWith('connection.js')) file.patch(mysql2.Connection);
});
afterAll(() => (context.disable(), trace.disable()));

const request = (work: () => Promise<unknown>) =>
  tracer.startActiveSpan('request', (span) => work().finally(() => span.end()));

/** The first word of each span's statement, or its name, under its parent's name. */
function spans(): string[] {
  const all = exporter.getFinishedSpans();
  return all.map(({ name, attributes, parentSpanContext }) => {
    const parent = all.find((each) => each.spanContext().spanId === parentSpanContext?.spanId);
    const text = String(attributes['db.query.text'] ?? attributes['db.statement'] ?? name);
    return `${parent ? `${parent.name} > ` : ''}${text.split(' ')[0]}`;
  });
}

for (const driver of [postgres, mysql]) {
  describeWithServer(
    driver.variable,
    `OpenTelemetry's instrumentation of ${driver.name}`,
    (url) => {
      const server = useDatabase(driver, url);
      const start = useApps(driver, () => url);
      const BEGIN = driver === postgres ? 'BEGIN' : 'START';
      const inRequest = (...words: string[]) => [...words.map((w) => `request > ${w}`), 'request'];
      // mysql2's sees the ORM's call, and then the statement that the pool sends for it.
      const told = (word: string) => (driver === postgres ? [word] : [word, word]);
      beforeEach(() => (exporter.reset(), onPg.setConfig({})));

      it('gets no trace from connecting, validating, resetting or stopping a statement', async () => {
        const options = { validationQuery: 'SELECT 2', resetQuery: 'SELECT 3' };
        const config = { validateAfterInactivityMillis: 0 };
        const { orm, pool } = await start({ factory: driver.factory(url, options), config });
        await request(() => orm.query('SELECT 1'));
        await request(() => orm.query('SELECT 1'));
        await request(async () => {
          const lease = await pool.borrow();
          const stopped = lease.value.query(driver.sql.sleep).catch(() => {});
          await Promise.all([lease.invalidate(), stopped]);
        });
        await until(() => expect(spans()).toEqual([1, 2, 3].flatMap(() => inRequest('SELECT'))));
      });

      it("sees a transaction's start and end, ours or an ORM's", async () => {
        const { orm, transact } = await start();
        await request(() => transact(() => server.insert(orm, 1)));
        await request(() => transact((db) => server.insert(db, 2).then(fail)).catch(() => {}));
        await request(() => ormTransaction(orm, (client) => server.insert(client, 3)));
        expect(spans()).toEqual([
          ...inRequest(BEGIN, 'INSERT', 'COMMIT'),
          ...inRequest(BEGIN, 'INSERT', 'ROLLBACK'),
          ...inRequest(...told('BEGIN'), 'INSERT', ...told('COMMIT')),
        ]);
      });

      if (driver !== postgres) return;

      it('rolls back when the instrumentation adds comments to statements', async () => {
        const { orm, transact } = await start();
        onPg.setConfig({ addSqlCommenterCommentToQueries: true });
        const outcome = request(() => transact(() => server.insert(orm, 1).then(fail)));
        await expect(outcome).rejects.toBe(failure);
        expect(await server.ids()).toEqual([]);
      });

      it.each([false, true])('sees cached statements (comments: %s)', async (comments) => {
        const options = { poolPreparedStatements: true };
        const { orm } = await start({ factory: driver.factory(url, options) });
        onPg.setConfig({ addSqlCommenterCommentToQueries: comments });
        const rows: unknown[] = [];
        for (const n of [1, 2, 3, 4, 5]) {
          const config = { text: 'SELECT $1::int', values: [n], rowMode: 'array' };
          await request(async () => rows.push(...(await orm.query(config)).rows));
        }
        expect(rows).toEqual([[1], [2], [3], [4], [5]]);
        expect(spans()).toEqual(rows.flatMap(() => inRequest('SELECT')));
      });

      it("still traces what a connection's listeners do", async () => {
        await server.pool({ abandoned: null }).use(async (client) => {
          client.on('notice', () => tracer.startSpan('notice').end());
          await Promise.all([
            once(client, 'notice'),
            client.query("DO $$BEGIN RAISE INFO 'a'; END$$"),
          ]);
        });
        expect(spans()).toEqual(['notice', 'DO']);
      });
    },
  );
}
