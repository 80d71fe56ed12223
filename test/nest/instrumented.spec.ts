import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InjectPool, InjectPooled, PoolModule, PoolService, UsePooled } from 'nestjs-pool';
import { defer, firstValueFrom, map } from 'rxjs';
import { Connection, ConnectionFactory } from './fakes.js';
import { moduleOf } from './start-app.js';

/** Does to a provider what @nestjs/observe does: proxies it, and chains on the promises it returns. */
const tracing = (traced: string[]) => (instance) =>
  new Proxy(instance, {
    get(target, name, receiver) {
      const value = Reflect.get(target, name);
      if (typeof value !== 'function' || name === 'constructor') return value;
      return (...args) => {
        traced.push(`${target.constructor.name}.${String(name)}`);
        const result = value.apply(receiver, args);
        return result instanceof Promise ? result.then((same) => same) : result;
      };
    },
  });

@Injectable()
class Repository {
  constructor(
    @InjectPooled() private readonly db: Connection,
    @InjectPool() readonly pool: any,
    private readonly pools: PoolService,
  ) {}

  @UsePooled()
  async find() {
    return [await this.db.query(), await this.pools.run('default', () => this.db.id)];
  }

  @UsePooled()
  watch() {
    return defer(() => this.db.query());
  }
}

describe('an app whose providers are instrumented', () => {
  it('borrows, joins and waits as any other, and traces no lookup', async () => {
    const traced: string[] = [];
    const decorate = tracing(traced);
    const ours = /^(Repository|Pool|Generic|CurrentLease|Object)/;
    const pools = [{ factory: new ConnectionFactory(), config: { maxTotal: 1 } }];
    const root = moduleOf({ imports: [PoolModule.forRoot({ pools })], providers: [Repository] });
    const app = await NestFactory.createApplicationContext(root, {
      logger: false,
      abortOnError: false,
      instrument: {
        instanceDecorator: (each) => (ours.test(each?.constructor?.name) ? decorate(each) : each),
      },
    });
    const repository = app.get(Repository);
    expect(await repository.find()).toEqual([1, 1]);

    const lease = await repository.pool.borrow();
    const waited = firstValueFrom(repository.watch().pipe(map((id) => id * 10)));
    await lease.release();
    expect(await waited).toBe(10);
    expect(traced).toContain('Connection.query');
    expect(traced).not.toContain('PoolRegistry.get');
    await app.close();
  });
});
