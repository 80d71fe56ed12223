import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import { EventEmitter } from 'node:events';
import { settle } from './fakes.js';
import { startContext } from './start-app.js';

/** Like a real driver, it answers from its socket, which belongs to no caller. */
class Driver extends EventEmitter {
  readonly waiting: (() => void)[] = [];

  query(text: string, done: (error: Error | null, text: string) => void) {
    this.waiting.push(() => done(null, text));
  }
}

@Injectable()
class Service {
  readonly answers: string[] = [];

  constructor(@InjectPooled('db') private readonly db: Driver) {}

  @UsePooled('db')
  async queryTwice() {
    this.db.query('first', () => this.db.query('second', (_, text) => this.answers.push(text)));
  }

  @UsePooled('db')
  async queryOnNotice() {
    await new Promise((resolve) => this.db.once('notice', (text) => this.db.query(text, resolve)));
  }
}

async function start() {
  const driver = new Driver();
  const factory = { create: () => driver };
  const { app, db } = await startContext({ providers: [Service], db: { factory } });
  const answer = () => (driver.waiting.shift()!(), settle());
  return { service: app.get(Service), db, driver, answer };
}

describe('an @InjectPooled() handle', () => {
  it("works in a driver's callback, which holds the lease", async () => {
    const { service, db, answer } = await start();
    await service.queryTwice();
    await answer();
    expect(db.stats().numActive).toBe(1);
    await answer();
    expect([service.answers, db.stats().numIdle]).toEqual([['second'], 1]);
  });

  it('works in a listener that was added through it', async () => {
    const { service, driver, answer } = await start();
    const finished = service.queryOnNotice();
    await settle();
    driver.emit('notice', 'changed');
    await answer();
    await expect(finished).resolves.toBeUndefined();
  });
});
