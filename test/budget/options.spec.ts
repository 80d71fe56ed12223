import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { redisBudget } from 'nestjs-pool/redis';
import { readBudgetOptions } from '../../lib/drivers/redis/budget-options.js';

describe("a budget's settings", () => {
  const url = 'redis://:hunter2@cache';
  const good = { name: 'vendor', maxTotal: 5 };

  it('may come from environment variables', () => {
    const typed = {
      name: ' "vendor"\n',
      maxTotal: ' 5',
      strict: 'TRUE',
      permitLifeMillis: '30s',
      turnMillis: '',
    };

    expect(readBudgetOptions(typed)).toEqual({
      ...good,
      strict: true,
      permitLifeMillis: 30_000,
      turnMillis: 2000,
    });
  });

  it.each([
    [url, undefined, 'budget.name is required'],
    [url, { name: ' ', maxTotal: 5 }, 'budget.name is required'],
    [url, { name: 'x'.repeat(201), maxTotal: 5 }, 'up to 200 characters'],
    [url, { name: 'vendor', maxTotal: undefined }, 'budget.maxTotal is required'],
    [url, { name: 'vendor', max: 5 }, 'maxTotal'],
    [url, { ...good, maxTotal: 0 }, 'a whole number of 1 or more'],
    [url, { ...good, maxTotal: -1 }, 'a whole number of 1 or more'],
    [url, { ...good, maxTotal: 2.5 }, 'a whole number of 1 or more'],
    [url, { ...good, strict: 'maybe' }, 'true or false'],
    [url, { ...good, permitLifeMillis: 15 }, '1000 or more'],
    [url, { ...good, password: 'hunter2' }, 'is not an option'],
    [url, { ...good, redisOptions: { password: 'other' } }, 'different values for "password"'],
    [undefined, good, 'got neither'],
    [{ host: undefined, password: 'hunter2' }, good, 'name no server'],
    ['redis://me:a#hunter2@cache', good, 'percent-encoded'],
  ])(
    'refuse %j with %j at once, without showing the password',
    async (target: any, options: any, message) => {
      const error: any = await (async () => redisBudget(target, options))().catch(
        (thrown) => thrown,
      );

      expect(error.message).toContain(message);
      expect(inspect(error, { showHidden: true })).not.toContain('hunter2');
    },
  );
});
