import { describe, expect, it } from '@jest/globals';
import { IsInt, Max, validateSync } from 'class-validator';
import {
  AbandonedConfig,
  GenericKeyedObjectPool,
  GenericKeyedObjectPoolConfig,
  GenericObjectPool,
  GenericObjectPoolConfig,
} from 'nestjs-pool/core';
import { inspect } from 'node:util';
import { findUselessSettings } from '../../lib/core/config/find-useless-settings.js';
import { useFakeClock } from './support/clock.js';
import { keyedPool, plainPool, thrownBy } from './support/fakes.js';

useFakeClock();

const create = () => ({});
const configOf = (config) => plainPool(config).pool.config;
const faultsOf = (config, abandoned?) => thrownBy(() => plainPool(config, abandoned)).faults;

describe('settings as people type them', () => {
  it.each([
    ['maxTotal', ['20', ' 20 ', '"20"', "'20'", '+20', '20\r'], 20],
    ['maxTotal', [undefined, null, '', '  ', '""'], 8],
    ['maxTotal', [-1, '-1', Infinity], -1],
    ['lifo', [false, 'false', ' FALSE ', 'no', 'off', '0', 0], false],
    ['testOnBorrow', [true, 'TRUE', 'True', 'yes', 'on', '1', 1], true],
    ['maxWaitMillis', [90_000, '90000', '90s', '1.5m', '90 seconds', ' "90S" '], 90_000],
    ['maxWaitMillis', ['1.1s', '1100ms'], 1100],
    ['maxWaitMillis', [0, '0', '0s', 'PT0S'], 0],
    ['maxWaitMillis', ['PT90S', 'PT1M30S', 'pt1m30s', ' "PT90.000S" '], 90_000],
    ['maxWaitMillis', ['PT1.1S'], 1100],
    ['maxLifetimeMillis', ['P1DT2H', 'PT26H'], 93_600_000],
    ['maxWaitMillis', ['-1ms', 'PT-0.001S', '-PT1S', 'Infinity'], -1],
  ])('%s reads each of %j as %j', (option, spellings, expected) => {
    for (const value of spellings) expect(configOf({ [option]: value })[option]).toBe(expected);
  });
});

describe('the settings in force', () => {
  it('are the documented defaults when nothing is set', () => {
    expect(configOf(undefined)).toMatchObject({
      maxTotal: 8,
      maxIdle: 8,
      minIdle: 0,
      initialSize: 0,
      lifo: true,
      blockWhenExhausted: true,
      maxWaitMillis: 30_000,
      maxWaiters: -1,
      testOnBorrow: false,
      minEvictableIdleTimeMillis: -1,
      softMinEvictableIdleTimeMillis: 1_800_000,
      createTimeoutMillis: 30_000,
      hookTimeoutMillis: 5000,
    });
    expect(keyedPool().pool.config).toMatchObject({ maxTotal: 64, maxTotalPerKey: 8 });
  });

  it('let maxIdle follow maxTotal, and initialSize follow minIdle', () => {
    expect(configOf({ maxTotal: 50, minIdle: 3 })).toMatchObject({ maxIdle: 50, initialSize: 3 });
  });

  it("rank the pool's own over the app's over the factory's", () => {
    const pool = new GenericObjectPool(
      { create, defaults: { maxTotal: 1, maxUses: 1, maxWaiters: 1 } },
      new GenericObjectPoolConfig({ maxTotal: 3, maxUses: '' }),
      undefined,
      { defaults: { config: { maxTotal: 2, maxUses: 2 } } },
    );
    expect(pool.config).toMatchObject({ maxTotal: 3, maxUses: 2, maxWaiters: 1 });
  });

  it('skip an inherited test if the factory cannot validate', () => {
    const defaults = { config: { testOnBorrow: true } };
    expect(new GenericObjectPool({ create }, {}, {}, { defaults }).config.testOnBorrow).toBe(false);
  });

  it('are a frozen copy, which can configure another pool', () => {
    const own = { maxTotal: 3, perKey: { a: { maxTotalPerKey: 2 } } };
    const { pool } = keyedPool(own);
    own.maxTotal = own.perKey.a.maxTotalPerKey = 9;
    const { config } = pool;
    expect(config).toMatchObject({ maxTotal: 3, perKey: { a: { maxTotal: 2 } } });
    expect([config, config.perKey, config.perKey.a].every(Object.isFrozen)).toBe(true);
    expect(keyedPool(config).pool.config).toEqual(config);
  });
});

describe('bad settings', () => {
  it('are all listed in one error, with the pool, the option, the value and what is allowed', () => {
    const config = { maxTotl: 5, maxIdle: NaN, maxUses: 1.5, minIdle: 9, lifo: 'maybe' };
    const error = thrownBy(() => plainPool(config, { removeAbandonedTimeout: 0 }));
    expect(error).toMatchObject({ code: 'POOL_CONFIG_INVALID', pool: 'db' });
    expect(error.message.split('\n - ')).toEqual([
      'Pool "db" has invalid settings:',
      '"config.maxTotl" is not an option. Did you mean maxTotal?',
      'config.maxIdle is NaN, but must be a whole number of 0 or more, or -1 for no limit',
      'config.maxUses is 1.5, but must be a whole number of 1 or more, or -1 for no limit',
      'config.lifo is "maybe", but must be true or false',
      'minIdle is 9, but must not exceed maxTotal (8)',
      "abandoned.removeAbandonedTimeout is 0, but must be a duration ('250ms') or whole seconds of 1 or more",
    ]);
  });

  it.each([
    ['maxTotal', [0, -2, '1e3', '0x10', '8 objects', '2.5', true, [8], {}, 2 ** 53]],
    ['minIdle', [-1, Infinity]],
    ['maxWaitMillis', [-2, 0.5, '0.5ms', '-1s', '5 parsecs', 's', '1.5', '1m30s', '1,000']],
    ['maxWaitMillis', ['P', 'PT', 'P1DT', 'P1M', 'PT30', 'PT0.0001S', 'PT30S later']],
    ['hookTimeoutMillis', [0, '0s', 'PT0S']],
    ['lifo', [2, 'ture', ['true']]],
    ['evictionPolicy', ['DefaultEvictionPolicy']],
  ])('include %s as any of %j', (option, values) => {
    for (const value of values) {
      expect(faultsOf({ [option]: value })).toEqual([expect.stringContaining(`.${option} is `)]);
    }
  });

  it.each([
    ['maxtotal', 'maxTotal'],
    ['MAX_TOTAL', 'maxTotal'],
    ['max', 'maxTotal'],
    ['maxWait', 'maxWaitMillis'],
    ['minIdel', 'minIdle'],
    ['testOnBorow', 'testOnBorrow'],
    ['maxLifetime', 'maxLifetimeMillis'],
    ['idleTimeoutMillis', 'softMinEvictableIdleTimeMillis'],
  ])('include the option %s, for which %s is suggested', (typed, meant) => {
    expect(faultsOf({ [typed]: 1 })).toEqual([expect.stringContaining(`Did you mean ${meant}?`)]);
  });

  it.each([
    [8, 'config is 8'],
    [Promise.resolve({}), 'config is a promise'],
    [new Map(), 'config is a Map'],
    [{ minIdle: 3, maxIdle: 2 }, 'minIdle is 3, but must not exceed maxIdle (2)'],
    [{ initialSize: 9 }, 'initialSize is 9, but must not exceed maxTotal (8)'],
  ])('include %p', (config, fault) => {
    expect(faultsOf(config)).toEqual([expect.stringContaining(fault)]);
  });

  it('are not joined by faults that only follow from another', () => {
    expect(faultsOf({ maxTotal: '2O', minIdle: 10 })).toHaveLength(1);
  });

  it('include those of a key', () => {
    const perKey = { a: { maxTotl: 1 }, b: { maxTotal: 1, minIdle: 2 }, c: 4, d: { minIdle: 6 } };
    expect(thrownBy(() => keyedPool({ maxTotal: 5, perKey } as never)).faults).toEqual([
      expect.stringMatching(/maxTotl.* Did you mean maxTotal\?/),
      'perKey["b"].minIdle is 2, but must not exceed maxTotal (1)',
      'perKey["c"] is 4, but must be an object',
      'perKey["d"].minIdle is 6, but must not exceed the pool\'s maxTotal (5)',
    ]);
  });

  it.each([
    [undefined, {}, 'must be an object with a create() method'],
    [{ create, destroy: 'end' }, {}, 'factory.destroy is "end", but must be a function'],
    [{ create, closeMethods: 'end' }, {}, 'factory.closeMethods is "end", but must be an array'],
    [{ create, keyed: true }, {}, 'its pool must be keyed'],
    [{ create }, { testOnReturn: true }, 'testOnReturn is set, but the factory has no validate()'],
  ])('include the factory %j with %j', (factory, config, fault) => {
    expect(() => new GenericObjectPool(factory as never, config)).toThrow(fault);
  });

  it('given to a call reject that call', async () => {
    const { pool } = plainPool();
    await expect(pool.borrow({ maxWaitMillis: 'soon' })).rejects.toThrow('maxWaitMillis is "soon"');
    await expect(pool.close({ timeoutMillis: NaN })).rejects.toThrow('timeoutMillis is NaN');
    await expect(pool.use(({ id }) => id)).resolves.toBe(1);
  });

  it('are found by class-validator in a config instance as well', () => {
    const faulty = (config) => validateSync(config).map(({ property }) => property);
    expect(faulty(new GenericObjectPoolConfig({ maxTotal: '20', lifo: 'x' }))).toEqual(['lifo']);
    expect(faulty(new GenericKeyedObjectPoolConfig({ maxTotal: 0 }))).toEqual(['maxTotal']);
    expect(faulty(new AbandonedConfig())).toEqual([]);
  });
});

describe("an app's own class-validator rule", () => {
  class SmallPoolConfig extends GenericObjectPoolConfig {}
  for (const rule of [IsInt(), Max(20)]) rule(SmallPoolConfig.prototype, 'maxTotal');

  it('is checked when the pool is made', () => {
    expect(faultsOf(new SmallPoolConfig({ maxTotal: 21 }))).toEqual([
      'config.maxTotal is not allowed: maxTotal must not be greater than 20',
    ]);
  });

  it("takes a number from the environment, and does not replace the pool's rule", () => {
    expect(configOf(new SmallPoolConfig({ maxTotal: '20' })).maxTotal).toBe(20);
    expect(faultsOf(new SmallPoolConfig({ maxTotal: 0 }))).toEqual([
      expect.stringContaining('config.maxTotal is 0, but must be a whole number of 1 or more'),
    ]);
  });
});

describe("another pool's option", () => {
  const adviceOn = (name, value) => faultsOf({ [name]: value })[0]!.split('is not an option. ')[1];

  it.each([
    ['maximumPoolSize', 10, 'maxTotal', 10],
    ['spring.datasource.hikari.maximum-pool-size', '10', 'maxTotal', 10],
    ['connectionLimit', 0, 'maxTotal', -1],
    ['MINIMUM_IDLE', 2, 'minIdle', 2],
    ['queueLimit', 0, 'maxWaiters', -1],
    ['fifo', true, 'lifo', false],
    ['connectionTimeout', 2500, 'maxWaitMillis', 2500],
    ['connectionTimeoutMillis', 0, 'maxWaitMillis', -1],
    ['maxWait', 'PT2S', 'maxWaitMillis', 2000],
    ['idleTimeout', 600_000, 'softMinEvictableIdleTimeMillis', 600_000],
    ['maxAge', 0, 'maxLifetimeMillis', -1],
    ['maxConnLifetimeMillis', 60_000, 'maxLifetimeMillis', 60_000],
    ['maxLifetimeSeconds', 60, 'maxLifetimeMillis', 60_000],
    ['validationQueryTimeout', 3, 'hookTimeoutMillis', 3000],
    ['validationInterval', 3000, 'validateAfterInactivityMillis', 3000],
  ])('%s: %j gets advice that sets %s to %j', (name, value, option, meant) => {
    const [, advised, text] = /Write (\w+): ([^.]+)/.exec(adviceOn(name, value)!)!;
    expect([advised, configOf({ [option]: text })[option]]).toEqual([option, meant]);
  });

  it.each([
    [
      'leakDetectionThreshold',
      "Did you mean suspectTimeout? It belongs in abandoned. Write suspectTimeout: '2000ms'. " +
        'Mind the unit: a bare number is milliseconds there and seconds here',
    ],
    ['remove-abandoned-timeout', 'It belongs in abandoned'],
    ['jdbcUrl', 'Give it to the factory'],
    ['fairQueue', 'Leave it out: the queue is always fair'],
  ])('%s gets the advice: %s', (name, advice) => {
    expect(adviceOn(name, 2000)).toBe(advice);
  });

  it("gets a keyed pool's name for it", () => {
    expect(thrownBy(() => keyedPool({ minimumIdle: 1, maxIdle: 2 } as never)).faults).toEqual([
      expect.stringContaining('Write minIdlePerKey: 1'),
      expect.stringContaining('Did you mean maxIdlePerKey?'),
    ]);
  });

  it('is never repeated if it is text', () => {
    expect(adviceOn('maxAge', 'hunter2')).toBe('Did you mean maxLifetimeMillis?');
  });
});

describe('a setting that another makes useless', () => {
  function uselessIn(config, abandoned?, make: any = plainPool) {
    const { pool } = make(config, abandoned);
    const inForce = { config: pool.config, abandoned: pool.internals.abandoned };
    return findUselessSettings(inForce, { config, abandoned });
  }

  it.each([-1, 0])('is each leak setting, with maintenance set to %d', (period) => {
    const abandoned = { removeAbandonedOnMaintenance: 'true', suspectTimeout: 5 };
    const because = `because a timeBetweenEvictionRunsMillis of ${period} turns maintenance off`;
    expect(uselessIn({ timeBetweenEvictionRunsMillis: period }, abandoned)).toEqual([
      `removeAbandonedOnMaintenance has no effect, ${because}`,
      `suspectTimeout has no effect, ${because}`,
    ]);
  });

  it.each([
    ['testWhileIdle', { testWhileIdle: true, numTestsPerEvictionRun: 0 }, {}],
    ['maxWaiters', { maxWaiters: 5, blockWhenExhausted: false }, {}],
    ['targetWaitMillis', { targetWaitMillis: '2s', maxWaitMillis: '1s' }, {}],
    ['maxPerGroup', { maxPerGroup: 9 }, {}],
    ['maxIdle', { maxIdle: 20 }, {}],
    ['minEvictableIdleTimeMillis', { minEvictableIdleTimeMillis: 9, maxLifetimeMillis: 5 }, {}],
    ['softMinEvictableIdleTimeMillis', { softMinEvictableIdleTimeMillis: 9, minIdle: 8 }, {}],
    ['removeAbandonedTimeout', {}, { removeAbandonedTimeout: 5 }],
    ['suspectTimeout', {}, { suspectTimeout: 400, removeAbandonedOnMaintenance: true }],
  ])('is %s in %j with %j', (option, config, abandoned) => {
    expect(uselessIn(config, abandoned)).toEqual([
      expect.stringMatching(`^${option} has no effect`),
    ]);
  });

  it("is a key's cap above the pool's", () => {
    const config = { maxTotal: 4, perKey: { a: { maxTotal: 5 }, b: { maxIdle: 1 } } };
    expect(uselessIn(config, {}, keyedPool)).toEqual([expect.stringContaining('["a"].maxTotal')]);
  });

  it.each([
    [
      { timeBetweenEvictionRunsMillis: -1, testWhileIdle: false },
      { removeAbandonedOnBorrow: true },
    ],
    [{ maxLifetimeMillis: '1m', maxIdle: 8, maxWaiters: '', blockWhenExhausted: false }, null],
    [{ maxTotal: -1, maxIdle: 20, maxWaitMillis: -1, targetWaitMillis: 50 }, undefined],
  ])('is never a default, nor one that is off or unset, as in %j', (config, abandoned) => {
    expect(uselessIn(config, abandoned)).toEqual([]);
  });
});

describe('a secret', () => {
  it('stays out of the error when it is put in the wrong place', () => {
    const config = { password: 'hunter2', maxTotal: 'postgres://app:hunter2@db/x' };
    expect(faultsOf(config).join()).not.toContain('hunter2');
  });

  it('stays out of a logged pool and a logged lease', async () => {
    const factory = { password: 'hunter2', create: () => ({ password: 'hunter2' }), destroy() {} };
    const pool = new GenericKeyedObjectPool(factory, {}, { useUsageTracking: true });
    const lease = await pool.borrow('a');
    const logged = [pool, lease.value, lease];
    expect(inspect(logged, { depth: null })).not.toContain('hunter2');
    expect(JSON.stringify([pool, lease])).not.toContain('hunter2');
  });
});
