import { NestFactory } from '@nestjs/core';
import { PoolModule, PoolService } from 'nestjs-pool';

/** Starts an app with the pool `db` for one test. `ignored()` names the settings that it warned of. */
export async function startPool(test, factory, config) {
  const logs = [];
  const record = (entry) => logs.push(entry);
  const module = PoolModule.forRoot({
    pools: [{ name: 'db', factory, config }],
    shutdownTimeoutMillis: 0,
  });
  const logger = { log() {}, warn: record, error: record };
  const app = await NestFactory.createApplicationContext(module, { logger, abortOnError: false });
  test.after(() => app.close());
  const pools = app.get(PoolService);
  const ignored = () =>
    logs
      .filter(({ code }) => code === 'SETTING_IGNORED')
      .map(({ message }) => /setting "(.+?)"/.exec(message)[1])
      .toSorted((a, b) => a.localeCompare(b));
  return { pools, pool: pools.get('db'), logs, ignored };
}
