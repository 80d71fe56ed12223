import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Param, Post } from '@nestjs/common';
import type { Redis } from 'ioredis';
import { Pooled, UsePooled } from 'nestjs-pool';
import { settings } from '../settings.js';

const keyOf = (name: string) => `${settings.namespace}:counter:${name}`;

@Controller('counters')
@UsePooled('redis')
export class CountersController {
  @Get(':name')
  async read(@Pooled('redis') redis: Redis, @Param('name') name: string) {
    return { value: Number(await redis.get(keyOf(name))) };
  }

  /** INCR would do. This is the read-then-write pattern that needs a connection to itself. */
  @Post(':name')
  async increment(@Pooled('redis') redis: Redis, @Param('name') name: string) {
    const key = keyOf(name);
    for (;;) {
      await redis.watch(key);
      const value = Number(await redis.get(key)) + 1;
      if (await redis.multi().set(key, value).exec()) return { value };
      // Callers that retry in step lose to the same winner every time.
      await sleep(Math.random() * 20);
    }
  }
}
