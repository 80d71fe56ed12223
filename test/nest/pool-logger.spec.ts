import { inspect } from 'node:util';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { ConsoleLogger, Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { PoolModule, PoolService } from 'nestjs-pool';
import { PoolLogger } from '../../lib/nest/pool-logger.js';
import { until } from '../support/until.js';
import { moduleOf } from './start-app.js';

const fields = { pool: 'db', code: 'POOL_TIMEOUT', holder: 'GET /orders' };

function capture() {
  const entries: any[] = [];
  const write = (entry: unknown) => void entries.push(entry);
  const logger = { log() {}, warn: write, error: write };
  Logger.overrideLogger(logger);
  return { entries, logger };
}

afterEach(() => {
  Logger.overrideLogger(false);
  jest.restoreAllMocks();
});

describe('a log entry', () => {
  it("is one JSON line with a plain message in Nest's own logger", () => {
    const write = jest.spyOn(process.stdout, 'write').mockReturnValue(true);
    Logger.overrideLogger(new ConsoleLogger({ json: true }));

    new PoolLogger().warn(fields, () => 'Timed out.');

    expect(write.mock.calls.map(([line]) => JSON.parse(String(line)))).toMatchObject([
      { message: 'Timed out.', context: 'PoolModule', params: fields },
    ]);
  });

  it('is fields to a logger that spreads it, and a sentence to one that prints it', () => {
    const { entries } = capture();

    new PoolLogger().error({ ...fields, key: 'redis://app:hunter2@cache' }, () => 'Timed out.');

    const [entry] = entries;
    expect({ ...entry }).toEqual({ ...fields, key: 'redis://***@cache', msg: 'Timed out.' });
    expect([String(entry), inspect(entry), entry.message]).toEqual(Array(3).fill('Timed out.'));
    expect([
      entry.includes('out'),
      entry.split(' '),
      `${entry}!`,
      entry + '!',
      entry.length,
    ]).toEqual([true, ['Timed', 'out.'], 'Timed out.!', 'Timed out.!', 10]);
  });

  it('gets through a flood of another code, or of another pool', () => {
    const { entries } = capture();
    const log = new PoolLogger();

    for (let count = 0; count < 100; count++) log.error(fields, () => 'flood');
    log.error({ ...fields, code: 'POOL_CREATE_FAILED' }, () => 'other code');
    log.error({ ...fields, pool: 'cache' }, () => 'other pool');

    expect(entries.slice(10).map(String)).toEqual(['other code', 'other pool']);
  });
});

it("a leak report has its fields, and the app's line as its first frame", async () => {
  const { entries, logger } = capture();
  const abandoned = {
    removeAbandonedOnMaintenance: true,
    removeAbandonedTimeout: '20ms',
    logAbandoned: true,
  };
  const pools = [{ name: 'db', factory: { create: () => ({}) }, abandoned }];
  const root = moduleOf({ imports: [PoolModule.forRoot({ pools })] });
  const app = await NestFactory.createApplicationContext(root, { logger });
  const forgetToRelease = () => app.get(PoolService).get('db').borrow({ holder: 'Importer.run' });

  await forgetToRelease();
  await until(() => expect(entries).toHaveLength(1));
  await app.close();

  expect(entries[0]).toMatchObject({
    pool: 'db',
    holder: 'Importer.run',
    code: 'LEASE_ABANDONED',
  });
  expect(/^ +at .*/m.exec(String(entries[0]))![0]).toContain('forgetToRelease');
});
