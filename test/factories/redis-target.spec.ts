import { inspect } from 'node:util';
import { describe, expect, it, jest } from '@jest/globals';
import { redisFactory } from 'nestjs-pool/redis';
import { checkTarget, resolveTarget } from '../../lib/drivers/redis/redis-target.js';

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
    [{ url: undefined, password: 'hunter2' }, 'the URL itself'],
    [{ host: undefined, port: 6380, password: 'hunter2' }, 'name no server'],
    [{ host: ' ', port: 6380 }, 'name no server'],
    [{ path: undefined }, 'name no server'],
    [{ sentinels: undefined, name: 'main' }, 'name no server'],
    [{ sentinels: [{ host: undefined, port: 26379 }], name: 'main' }, 'no host is unset'],
    [{ host: 'cache', port: Number(undefined) }, '"port" must be a number'],
    [{ host: 'cache', db: 'orders' }, '"db" must be a number'],
    [{ host: 'cache', path: '/run/redis.sock' }, 'both "path" and "host"'],
    [{ host: 'cache', ssl: true }, 'Give "tls"'],
    [{ socket: { host: 'cache' } }, 'Give "host"'],
    [Promise.resolve('redis://cache'), 'Await it'],
    [':6379', 'malformed'],
    ['redis://cache/1?db=2', 'different values for "db"'],
  ])('refuses %j at once, without showing the password', async (target, message) => {
    const error: any = await (async () => redisFactory(target as string))().catch((e) => e);

    expect(error.message).toContain(message);
    expect(inspect(error, { showHidden: true })).not.toContain('hunter2');
  });

  it('takes options with no address for this machine and says so, but not for a key', () => {
    const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    expect(resolveTarget({ db: 1 })).toEqual({ db: 1 });
    expect(warn.mock.calls).toEqual([[expect.stringContaining('connects to this machine')]]);
    warn.mockRestore();
    expect(() => resolveTarget({ password: 'hunter2' }, undefined, true)).toThrow('name no server');
  });

  const password = () => 'token';
  const host = 'cache';

  it.each([
    [
      'redis://me:p%40ss@cache:1/2',
      undefined,
      { host, port: 1, db: 2, username: 'me', password: 'p@ss' },
    ],
    ['redis://[::1]', undefined, { host: '::1' }],
    ['cache:1', { db: 2 }, { host, port: 1, db: 2 }],
    ['6380', undefined, { port: 6380 }],
    ['/run/redis.sock?db=2', undefined, { path: '/run/redis.sock', db: 2 }],
    ['redis://me@cache', { password }, { host, username: 'me', password }],
    [
      'redis://:pw@cache/1',
      { password: undefined, host: '', db: '1' },
      { host, password: 'pw', db: 1 },
    ],
    ['redis://cache', { port: 1, tls: {} }, { host, port: 1, tls: {} }],
    ['rediss://cache', { tls: undefined }, { host, tls: true }],
    ['rediss://cache', { tls: { ca: 'pem' } }, { host, tls: { ca: 'pem' } }],
    [
      'redis://cache?tls=false&commandTimeout=500',
      undefined,
      { host, tls: false, commandTimeout: 500 },
    ],
    [
      { host: ' cache\n', port: '1', enableReadyCheck: 'false' },
      undefined,
      { host, port: 1, enableReadyCheck: false },
    ],
    [
      { host, password: ' pw ', autoResubscribe: false },
      undefined,
      { host, password: ' pw ', autoResubscribe: false },
    ],
    [{ host, sentinelRetryStrategy: null }, undefined, { host, sentinelRetryStrategy: null }],
  ])('joins %j and %j', (target: any, options: any, joined) => {
    expect(resolveTarget(target, options)).toEqual(joined);
  });

  it.each([
    [undefined, { host }, 'got neither'],
    ['redis://:hunter2@cache', { password }, 'different values for "password"'],
    ['redis://cache', { host: 'other' }, 'different values for "host"'],
    ['rediss://cache', { tls: false }, 'different values for "tls"'],
    ['redis://localhost', { sentinels: [{ host }] }, 'both "sentinels" and "host"'],
    ['cache', 6380, 'must be an object'],
    [() => 'cache', { user: 'me' }, 'Give "username"'],
  ])('refuses %j with %j', (target: any, options: any, message) => {
    expect(() => redisFactory(target, options)).toThrow(message);
  });
});
