import { afterEach, describe, expect, it } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientTCP, EventPattern, MessagePattern, Payload } from '@nestjs/microservices';
import { Pooled, PoolModule, PoolService, UsePooled } from 'nestjs-pool';
import { concatMap, lastValueFrom, type Observable, of, toArray } from 'rxjs';
import { Connection, ConnectionFactory, Gate } from '../nest/fakes.js';
import { moduleOf } from '../nest/start-app.js';
import { until } from '../support/until.js';
import { IMPATIENT, Repository } from './repository.js';

@Controller()
class OnMethods {
  constructor(
    private readonly repository: Repository,
    private readonly gate: Gate,
  ) {}

  @MessagePattern('find')
  @UsePooled('db')
  async find(@Payload() text: string, @Pooled('db') db: Connection) {
    await this.gate.pass();
    return [text, db.id, await this.repository.find()];
  }

  // Without a parameter decorator of Nest's, the payload is the first argument.
  @UsePooled('db')
  @EventPattern<string>('save')
  async save(text: string, @Pooled('db') db: Connection) {
    await db.query(text);
  }

  @MessagePattern('stream')
  @UsePooled('db')
  stream(@Pooled('db') db: Connection): Observable<number> {
    return of('a', 'b').pipe(concatMap((text) => db.query(text, this.gate.pass())));
  }

  @MessagePattern('fail')
  @UsePooled('db')
  async fail() {
    throw new Error('the handler failed');
  }

  @MessagePattern('nested')
  nested() {
    return this.repository.find();
  }
}

@Controller()
@UsePooled('db')
class OnClass {
  constructor(
    private readonly repository: Repository,
    private readonly gate: Gate,
  ) {}

  @MessagePattern('find')
  async find(@Payload() text: string, @Pooled('db') db: Connection) {
    await this.gate.pass();
    return [text, db.id, await this.repository.findInCallersLease()];
  }

  @EventPattern('save')
  async save(text: string) {
    await this.repository.findInCallersLease(text);
  }
}

let stop: () => Promise<void>;
afterEach(() => stop());

async function startService(controller, { config } = { config: { maxTotal: 1 } }) {
  const factory = new ConnectionFactory();
  const pools = [{ name: 'db', factory, config }];
  const root = moduleOf({
    imports: [PoolModule.forRoot({ pools, shutdownTimeoutMillis: 0 })],
    controllers: [controller],
    providers: [Repository, Gate],
  });
  const host = '127.0.0.1';
  const app = await NestFactory.createMicroservice(root, {
    options: { host, port: 0 },
    logger: false,
    abortOnError: false,
  });
  await app.listen();
  const client = new ClientTCP({ host, port: app.unwrap<any>().address().port });
  stop = async () => {
    client.close();
    await app.close();
  };
  const send = (pattern: string, data = '') =>
    lastValueFrom(client.send(pattern, data).pipe(toArray()));
  return { client, send, factory, gate: app.get(Gate), db: app.get(PoolService).get('db') };
}

describe.each([
  ['the methods', OnMethods],
  ['the class', OnClass],
])('a TCP microservice with @UsePooled on %s', (_, controller) => {
  it('gives each message on a connection a lease of its own', async () => {
    const { send, gate, db } = await startService(controller);
    const replies = Promise.all([send('find', 'a'), send('find', 'b')]);
    await until(() => expect(db.stats()).toMatchObject({ numActive: 1, numWaiters: 1 }));
    expect(db.holders()).toMatchObject([{ holder: `${controller.name}.find` }]);

    gate.open();
    expect(await replies).toEqual([[['a', 1, 1]], [['b', 1, 1]]]);
    expect(db.stats()).toMatchObject({ borrowedCount: 2, numActive: 0 });
  });

  it('borrows for an event', async () => {
    const { client, factory, db } = await startService(controller);
    client.emit('save', 'saved');
    await until(() => expect(db.stats().returnedCount).toBe(1));
    expect(factory.made[0]!.queries).toEqual(['saved']);
  });
});

describe('a TCP microservice', () => {
  it('holds the lease until a streamed reply ends', async () => {
    const { send, gate, db } = await startService(OnMethods);
    const replies = send('stream');
    await until(() => expect(gate.arrivals).toBe(1));
    expect(db.stats().numActive).toBe(1);

    gate.open();
    expect(await replies).toEqual([1, 1]);
    await until(() => expect(db.stats().numActive).toBe(0));
  });

  it('keeps the lease of a running handler whose client has left', async () => {
    const { client, send, gate, db } = await startService(OnMethods);
    const reply = send('find');
    await until(() => expect(gate.arrivals).toBe(1));
    client.close();
    await expect(reply).rejects.toThrow('closed');
    expect(db.stats().numActive).toBe(1);

    gate.open();
    await until(() => expect(db.stats()).toMatchObject({ numActive: 0, numIdle: 1 }));
  });

  it('returns the lease when a handler throws', async () => {
    const { send, db } = await startService(OnMethods);
    await expect(send('fail')).rejects.toMatchObject({ message: 'Internal server error' });
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
  });

  it.each(['find', 'nested'])('answers a timeout in "%s" with the code alone', async (pattern) => {
    const { send, db } = await startService(OnMethods, IMPATIENT);
    await db.borrow({ holder: 'the secret holder' });
    await expect(send(pattern)).rejects.toEqual({ status: 'error', message: 'POOL_TIMEOUT' });
  });
});
