import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { redisFactory } from 'nestjs-pool/redis';
import { checkTarget } from '../../lib/factories/redis/redis-target.js';

describe('a Redis target', () => {
  it.each([
    [' redis://localhost:6379/2\n', 'redis://localhost:6379/2'],
    ['REDISS://:Pw@localhost', 'rediss://:Pw@localhost'],
    [new URL('redis://localhost/1'), 'redis://localhost/1'],
    ['localhost:6379', 'localhost:6379'],
    ['/run/redis@1.sock', '/run/redis@1.sock'],
  ])('reads %j as %j', (typed, clean) => {
    expect(checkTarget(typed as string)).toBe(clean);
  });

  it.each([
    [undefined, 'got neither'],
    [' ', 'got neither'],
    ['postgres://me:hunter2@localhost', 'must start with redis://'],
    ['"redis://me:hunter2@localhost"', 'must start with redis://'],
    ['redis://me:a#hunter2@localhost', 'percent-encoded'],
    ['redis://me:12#hunter2@localhost', 'percent-encoded'],
    ['redis://me:12?hunter2@localhost', 'percent-encoded'],
    ['redis://me:12/hunter2@localhost', 'percent-encoded'],
    ['redis://me:hunter2%@localhost', 'percent-encoded'],
    ['redis://localhost/orders', 'db is a number'],
    ['redis://', 'malformed'],
    ['me:hunter2@localhost', 'malformed'],
    [{ url: 'redis://me:hunter2@localhost' }, 'the URL itself'],
    [{ host: 'redis://me:hunter2@localhost' }, 'the URL itself'],
  ])('refuses %j at once, without showing the password', async (target, message) => {
    const error: any = await (async () => redisFactory(target as string))().catch((e) => e);

    expect(error.message).toContain(message);
    expect(inspect(error, { showHidden: true })).not.toContain('hunter2');
  });
});
