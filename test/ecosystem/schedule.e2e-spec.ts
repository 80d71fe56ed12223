import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Injectable } from '@nestjs/common';
import { Cron, Interval, ScheduleModule, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import { Pooled, UsePooled } from 'nestjs-pool';
import { Connection, Gate, settle } from '../nest/fakes.js';
import { startContext } from '../nest/start-app.js';
import { until } from '../support/until.js';
import { Repository } from './repository.js';

const TRIGGERS = {
  '@Cron': () => Cron('* * * * * *'),
  '@Interval': () => Interval(5),
  '@Timeout': () => Timeout(5),
};

async function startJob(decorators: any[], work: () => unknown, shutdownTimeoutMillis = 0) {
  @Injectable()
  class Job {
    constructor(private readonly repository: Repository) {}

    @applyDecorators(...decorators)
    async run(@Pooled('db') db: Connection) {
      await work();
      await db.query('job');
      await this.repository.find('repository');
    }
  }
  const imports = [ScheduleModule.forRoot()];
  return startContext({ imports, providers: [Job, Repository], shutdownTimeoutMillis });
}

describe.each(Object.entries(TRIGGERS))('a job with %s', (_, trigger) => {
  it.each([
    ['above', () => [trigger(), UsePooled('db')]],
    ['below', () => [UsePooled('db'), trigger()]],
  ])('and @UsePooled %s it holds one lease, which its repository joins', async (_, decorators) => {
    const gate = new Gate();
    const { db, factory, logs } = await startJob(decorators(), () => gate.pass());
    await until(() => expect(db.holders()).toMatchObject([{ holder: 'Job.run' }]));

    gate.open();
    await until(() => expect(db.stats().numActive).toBe(0));
    expect(factory.made[0]!.queries.slice(0, 2)).toEqual(['job', 'repository']);
    expect(factory.made[0]!.queries).toHaveLength(2 * db.stats().borrowedCount);
    expect(logs).toEqual([]);
  });
});

describe('a scheduled job', () => {
  it('returns its lease when it throws, and the scheduler logs the error', async () => {
    const fail = () => Promise.reject(new Error('the job failed'));
    const { db, logs } = await startJob([UsePooled('db'), Timeout(5)], fail);

    await until(() => expect(logs).toEqual(['the job failed']));
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0, numIdle: 1 });
  });

  it('does not share its lease with a run that overlaps it', async () => {
    const gate = new Gate();
    const { app, db } = await startJob([UsePooled('db'), Interval('tick', 5)], () => gate.pass());
    await until(() => expect(db.stats().numWaiters).toBeGreaterThanOrEqual(2));
    app.get(SchedulerRegistry).deleteInterval('tick');
    expect(gate.arrivals).toBe(1);

    const runs = 1 + db.stats().numWaiters;
    gate.open();
    await until(() => expect(db.stats().returnedCount).toBe(runs));
    expect(gate.arrivals).toBe(runs);
  });

  it('finishes before the app closes its pools', async () => {
    const gate = new Gate();
    const decorators = [UsePooled('db'), Timeout(5)];
    const { close, factory } = await startJob(decorators, () => gate.pass(), 20_000);
    await until(() => expect(gate.arrivals).toBe(1));

    const closing = close();
    await settle();
    expect(factory.made[0]!.destroyedFor).toBeUndefined();
    gate.open();
    await closing;
    expect(factory.made).toMatchObject([
      { queries: ['job', 'repository'], destroyedFor: 'closed' },
    ]);
  });
});
