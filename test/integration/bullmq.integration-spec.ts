import { randomUUID } from 'node:crypto';
import { afterAll, describe, expect, it } from '@jest/globals';
import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { type Job, Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { PoolModule, PoolService, UsePooled } from 'nestjs-pool';
import { Repository } from '../ecosystem/repository.js';
import { ConnectionFactory, Gate, settle } from '../nest/fakes.js';
import { boot, moduleOf } from '../nest/start-app.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';

@Processor('jobs', { concurrency: 3 })
class Jobs extends WorkerHost {
  constructor(
    private readonly repository: Repository,
    private readonly gate: Gate,
  ) {
    super();
  }

  @UsePooled('db')
  async process(job: Job) {
    await this.gate.pass();
    if (job.name === 'fail') throw new Error('the job failed');
    return this.repository.find(job.name);
  }
}

/** Borrows only after its wait, so that no lease keeps the pool open for it. */
@Processor('jobs')
class LateBorrower extends WorkerHost {
  constructor(
    private readonly repository: Repository,
    private readonly gate: Gate,
  ) {
    super();
  }

  async process(job: Job) {
    await this.gate.pass();
    return this.repository.find(job.name);
  }
}

describeWithServer('REDIS_URL', 'a BullMQ worker', (url) => {
  const connection = new Redis(url, { maxRetriesPerRequest: null, lazyConnect: true });
  // These outlive the apps, to see what became of the jobs.
  const queues: Queue[] = [];

  afterAll(async () => {
    for (const queue of queues) await queue.obliterate({ force: true }).then(() => queue.close());
    connection.disconnect();
  });

  async function start(processor, first = 'PoolModule') {
    const options = { connection, prefix: `nestjs-pool-${randomUUID()}` };
    const queue = new Queue('jobs', options);
    queues.push(queue);
    const factory = new ConnectionFactory();
    const pools = [{ name: 'db', factory, config: { maxTotal: 1 } }];
    // With no time to drain, a pool that closed before the worker would fail the job.
    const pooling = [PoolModule.forRoot({ pools, shutdownTimeoutMillis: 0 })];
    const bull = [BullModule.forRoot(options), BullModule.registerQueue({ name: 'jobs' })];
    const imports = first === 'PoolModule' ? [...pooling, ...bull] : [...bull, ...pooling];
    const providers = [processor, Repository, Gate];
    const { app, close } = await boot(moduleOf({ imports, providers }));
    const add = (name: string) => app.get<Queue>(getQueueToken('jobs')).add(name, {});
    const db = app.get(PoolService).get('db');
    return { app, close, add, queue, factory, db, gate: app.get(Gate) };
  }

  it('gives concurrent jobs a lease each, which their repository joins', async () => {
    const { add, queue, factory, db, gate } = await start(Jobs);
    for (const name of ['a', 'b', 'c']) await add(name);
    await until(() => expect(db.stats()).toMatchObject({ numActive: 1, numWaiters: 2 }));
    const holders = db.holders();

    gate.open();
    await until(async () => expect(await queue.getCompletedCount()).toBe(3));
    expect(holders).toMatchObject([{ holder: 'Jobs.process' }]);
    expect(factory.made[0]!.queries.sort()).toEqual(['a', 'b', 'c']);
    expect(db.stats()).toMatchObject({ borrowedCount: 3, numActive: 0 });
  });

  it('returns the lease of a job that fails', async () => {
    const { add, queue, db, gate } = await start(Jobs);
    gate.open();
    await add('fail');

    await until(async () =>
      expect(await queue.getFailed()).toMatchObject([{ failedReason: 'the job failed' }]),
    );
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0, numIdle: 1 });
  });

  describe.each(['PoolModule', 'BullModule'])('at shutdown, with %s imported first', (first) => {
    it.each([
      ['holds a lease', Jobs],
      ['has yet to borrow', LateBorrower],
    ])('finishes a running job that %s before the pool closes', async (_, processor) => {
      const { app, close, add, queue, factory, gate } = await start(processor, first);
      const { worker } = app.get<WorkerHost>(processor);
      await add('last');
      await until(() => expect(gate.arrivals).toBe(1));

      const closing = close();
      await until(() => expect(worker.closing).toBeDefined());
      await settle();
      gate.open();
      await closing;
      expect(await queue.getCompleted()).toMatchObject([{ name: 'last', returnvalue: 1 }]);
      expect(factory.made).toMatchObject([{ queries: ['last'], destroyedFor: 'closed' }]);
    });
  });
});
