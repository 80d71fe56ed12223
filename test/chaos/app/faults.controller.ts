import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, type NestInterceptor, Param, Post, UseInterceptors } from '@nestjs/common';
import type { Redis } from 'ioredis';
import { Cancellable, Pooled, Transactional, UsePooled } from 'nestjs-pool';
import { transaction } from 'nestjs-pool/postgres';
import type { Client } from 'pg';
import { timeout } from 'rxjs';
import { settings } from '../../../sample/src/settings.js';

const impatient: NestInterceptor = { intercept: (_, next) => next.handle().pipe(timeout(10)) };
const forever = () => new Promise(() => {});

/** Half of a transfer. If it is ever committed, the balances no longer add up. */
const debit = (db: Client) =>
  db.query('UPDATE accounts SET balance = balance - 1 WHERE id = $1', [randomInt(2, 101)]);

/** Handlers that misbehave. */
@Controller('faults')
export class FaultsController {
  @Post('db/throw')
  @UsePooled('db')
  async throwInTransaction(@Pooled('db') db: Client) {
    await transaction(db, async () => {
      await debit(db);
      throw new Error('Thrown on purpose');
    });
  }

  @Post('db/leave-open')
  @UsePooled('db')
  async leaveTransactionOpen(@Pooled('db') db: Client) {
    await db.query('BEGIN');
    await debit(db);
  }

  @Post('db/slow/:millis')
  @UsePooled('db')
  async slowQuery(@Param('millis') millis: string, @Pooled('db') db: Client) {
    await db.query('SELECT pg_sleep($1)', [Number(millis) / 1000]);
    return {};
  }

  @Post('db/hang')
  @UsePooled('db')
  async hangWithConnection() {
    await forever();
  }

  @Post('db/hang-locked')
  @UsePooled('db')
  async hangInQueryWithLock(@Pooled('db') db: Client) {
    await transaction(db, async () => {
      await debit(db);
      await db.query('SELECT pg_sleep(60)');
    });
  }

  @Post('db/outlive-timeout')
  @UseInterceptors(impatient)
  @UsePooled('db')
  @UseInterceptors(impatient)
  async outliveTimeout(@Pooled('db') db: Client) {
    await db.query('SELECT pg_sleep(0.015)');
    await db.query('SELECT 1');
  }

  /** The time limit races with the statement's end. A cancel that came late would fail a stranger. */
  @Post('db/cancel-race')
  @Cancellable({ timeoutMillis: 15 })
  @UsePooled('db')
  async raceWithCancel(@Pooled('db') db: Client) {
    await db.query('SELECT pg_sleep($1)', [randomInt(20) / 1000]);
  }

  @Post('db/cancel-locked')
  @UseInterceptors(impatient)
  @Cancellable()
  @Transactional('db')
  async cancelWithLock(@Pooled('db') db: Client) {
    await debit(db);
    await db.query('SELECT pg_sleep(60)');
  }

  @Post('db/time-out')
  @Transactional('db', { timeoutMillis: 30 })
  async timeOutWithLock(@Pooled('db') db: Client) {
    await debit(db);
    await forever();
  }

  @Post('db/unawaited')
  @UsePooled('db')
  async leaveQueryRunning(@Pooled('db') db: Client) {
    db.query('SELECT pg_sleep(0.01)').catch(() => {});
  }

  @Post('db/use-late')
  @UsePooled('db')
  async useAfterReturn(@Pooled('db') db: Client) {
    await db.query('SELECT 1');
    sleep(20)
      .then(() => debit(db))
      .catch(() => {});
  }

  @Post('db/end')
  @UsePooled('db')
  async closeConnection(@Pooled('db') db: Client) {
    await db.end();
  }

  /** If the MULTI reached the next borrower, its EXEC would write the key. */
  @Post('redis/throw')
  @UsePooled('redis')
  async throwInMulti(@Pooled('redis') redis: Redis) {
    await redis.multi({ pipeline: false });
    await redis.set(`${settings.namespace}:uncommitted`, 1);
    throw new Error('Thrown on purpose');
  }

  @Post('redis/hang')
  @UsePooled('redis')
  async blockForever(@Pooled('redis') redis: Redis) {
    await redis.blpop(`${settings.namespace}:empty`, 0);
  }
}
