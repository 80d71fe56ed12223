import { describe, expect, it } from '@jest/globals';
import { Controller, Inject, Injectable, Scope } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import {
  GenericKeyedObjectPool,
  getPoolToken,
  InjectPool,
  InjectPooled,
  Pooled,
  PoolModule,
  PoolService,
  Transactional,
  UsePooled,
} from 'nestjs-pool';
import { Connection, ConnectionFactory } from './fakes.js';
import { boot, moduleOf, startContext } from './start-app.js';

const bootWith = (imports, providers = []) => boot(moduleOf({ imports, providers }));
const factory = () => new ConnectionFactory();

const hostModule = moduleOf({ providers: [{ provide: 'HOST', useValue: 'h' }], exports: ['HOST'] });

@Injectable()
class InjectedFactory {
  constructor(@Inject('HOST') private readonly host: string) {}

  create() {
    return { host: this.host };
  }
}

@Injectable()
class DefaultUser {
  constructor(
    @InjectPool() readonly pool: any,
    @InjectPooled() readonly object: any,
  ) {}

  @UsePooled()
  async host() {
    return this.object.host;
  }
}

describe('registration', () => {
  const settings = { factory: InjectedFactory };
  const imports = [hostModule];

  it.each([
    ['forRoot', () => [PoolModule.forRoot({ pools: [{ ...settings, imports }] })]],
    ['forFeature', () => [PoolModule.forFeature([{ ...settings, imports }]), PoolModule.forRoot()]],
    [
      'forFeatureAsync',
      () => [
        PoolModule.forRoot(),
        moduleOf({
          imports: [PoolModule.forFeatureAsync([{ imports, useFactory: async () => settings }])],
        }),
      ],
    ],
    [
      'forRootAsync',
      () => [
        PoolModule.forRootAsync({ pools: [{ ...settings, imports }], useFactory: () => ({}) }),
      ],
    ],
  ])(
    'with %s makes a factory class by DI, for a pool that any module can use',
    async (_, modules) => {
      const { app } = await bootWith([...modules(), moduleOf({ providers: [DefaultUser] })]);
      expect(await app.get(DefaultUser).host()).toBe('h');
      expect(app.get(DefaultUser).pool).toBe(app.get(getPoolToken('default')));
      expect(app.get(PoolService).names()).toEqual(['default']);
    },
  );

  it('takes pools and defaults from an options class', async () => {
    class Options {
      createPoolOptions() {
        return { defaults: { config: { maxTotal: 3 } }, pools: [settings] };
      }
    }
    const { app } = await bootWith([PoolModule.forRootAsync({ imports, useClass: Options })]);
    const pools = app.get(PoolService);
    expect(await pools.run('default', (object) => object.host)).toBe('h');
    expect(pools.get().config.maxTotal).toBe(3);
  });

  it('takes settings as the environment spells them', async () => {
    const env = { MAX: ' 20 ', WAIT: '2s', KEYED: 'FALSE', IDLE: '' };
    const { app } = await bootWith([
      PoolModule.forRoot({ shutdownTimeoutMillis: '1 s' }),
      PoolModule.forFeatureAsync([
        {
          imports: [ConfigModule.forRoot({ ignoreEnvFile: true, load: [() => env] })],
          inject: [ConfigService],
          useFactory: (config: ConfigService) => ({
            factory: factory(),
            keyed: config.get('KEYED'),
            config: {
              maxTotal: config.get('MAX'),
              maxWaitMillis: config.get('WAIT'),
              minIdle: config.get('IDLE'),
              maxUses: config.get('UNSET'),
            },
          }),
        },
      ]),
    ]);
    const { config } = app.get(PoolService).get();
    expect(config).toMatchObject({ maxTotal: 20, maxWaitMillis: 2000, minIdle: 0, maxUses: -1 });
  });

  it("lays the app's defaults between the factory's and the pool's own", async () => {
    const defaults = { maxTotal: 1, maxUses: 1, maxWaiters: 1 };
    const { app } = await bootWith([
      PoolModule.forRoot({
        defaults: { config: { maxTotal: 2, maxUses: 2 }, keyedConfig: { maxTotalPerKey: 5 } },
        pools: [
          { factory: { create: () => ({}), defaults }, config: { maxTotal: 3 } },
          { name: 'tenants', factory: { create: () => ({}), keyed: true } },
        ],
      }),
    ]);
    const pools = app.get(PoolService);
    expect(pools.get().config).toMatchObject({ maxTotal: 3, maxUses: 2, maxWaiters: 1 });
    expect(pools.get('tenants')).toBeInstanceOf(GenericKeyedObjectPool);
    expect(pools.get('tenants').config).toMatchObject({ maxTotalPerKey: 5, maxUses: -1 });
  });

  it('warns of an abandoned timeout that nothing acts on', async () => {
    const { logs } = await startContext({ db: { abandoned: { removeAbandonedTimeout: '5s' } } });
    expect(logs).toEqual([expect.stringContaining('reclaims nothing without')]);
  });

  it('makes the first objects before any provider starts', async () => {
    let idle;
    @Injectable()
    class Early {
      constructor(@InjectPool('db') private readonly pool: any) {}
      onModuleInit() {
        idle = this.pool.stats().numIdle;
      }
    }
    const early = { module: moduleOf({ providers: [Early] }), global: true };
    await startContext({ imports: [early], db: { config: { initialSize: 3 } } });
    expect(idle).toBe(3);
  });

  it.each(['useFactory', 'useValue', 'transient'])('serves a %s provider', async (kind) => {
    class Job {
      @UsePooled('db')
      async run(@Pooled('db') db?: Connection) {
        return db.query();
      }
    }
    const how = {
      useFactory: { useFactory: () => new Job() },
      useValue: { useValue: new Job() },
      transient: { useClass: Job, scope: Scope.TRANSIENT },
    }[kind];
    const { app } = await startContext({ providers: [{ provide: 'JOB', ...how }] });
    expect(await (await app.resolve('JOB')).run()).toBe(1);
    await expect(new Job().run()).rejects.toThrow(/Job.run\(\).*Nest did not make its object/);
  });
});

describe('start-up fails', () => {
  it('on @Transactional() for a pool that is no SQL database', async () => {
    @Injectable()
    class Orders {
      @Transactional('db')
      async place() {}
    }

    const imports = [PoolModule.forRoot({ pools: [{ name: 'db', factory: factory() }] })];
    await expect(boot(moduleOf({ imports, providers: [Orders] }))).rejects.toMatchObject({
      code: 'POOL_CONFIG_INVALID',
      pool: 'db',
    });
  });

  it('with one message for every fault in a pool', async () => {
    const db = {
      failfast: false,
      config: { maxTotl: 5, minIdle: 9, maxUses: 1.5, maxWaitMillis: NaN },
      abandoned: { removeAbandonedTimeout: 0 },
    };
    await expect(startContext({ db })).rejects.toMatchObject({
      code: 'POOL_CONFIG_INVALID',
      pool: 'db',
      faults: [
        expect.stringContaining('Did you mean failFast'),
        expect.stringContaining('Did you mean maxTotal'),
        expect.stringContaining('maxUses is 1.5'),
        expect.stringContaining('maxWaitMillis is NaN'),
        expect.stringContaining('minIdle is 9'),
        expect.stringContaining('removeAbandonedTimeout is 0'),
      ],
    });
  });

  it.each([
    [
      'a duplicate name',
      () => [PoolModule.forRoot({ pools: [{ factory: factory() }, { factory: factory() }] })],
      /same name/,
    ],
    [
      'forFeature without forRoot',
      () => [PoolModule.forFeature([{ factory: factory() }])],
      /needs PoolModule.forRoot/,
    ],
    ['a second forRoot', () => [PoolModule.forRoot(), PoolModule.forRoot()], /more than once/],
    [
      'a budget that was not made by a budget function',
      () => [
        PoolModule.forRoot({
          pools: [{ factory: { create: () => ({}) }, budget: { maxTotal: 5 } }],
        }),
      ],
      /budget is an object, but must be a PoolBudget/,
    ],
    ['a missing factory', () => [PoolModule.forRoot({ pools: [{}] })], /create\(\) method/],
    [
      'a factory function that was not called',
      () => [PoolModule.forRoot({ pools: [{ factory: () => ({}) }] })],
      /create\(\) method/,
    ],
    [
      'a typo in forRoot',
      () => [PoolModule.forRoot({ shutdownTimeout: 1 })],
      /shutdownTimeoutMillis/,
    ],
    [
      'bad defaults',
      () => [PoolModule.forRoot({ defaults: { keyedConfig: { lifo: 2 } } })],
      /defaults.keyedConfig.lifo/,
    ],
    ['one pool in place of a list', () => [PoolModule.forFeature({})], /must be an array/],
    [
      'a name that is not text',
      () => [PoolModule.forFeature([{ name: 1 }])],
      /pools\[0\].name is 1/,
    ],
    ['forFeatureAsync without useFactory', () => [PoolModule.forFeatureAsync([{}])], /useFactory/],
    [
      'settings that never came',
      () => [PoolModule.forRoot(), PoolModule.forFeatureAsync([{ useFactory() {} }])],
      /create\(\) method/,
    ],
  ])('on %s', async (_case, modules, message) => {
    await expect(async () => bootWith(modules())).rejects.toThrow(message);
  });

  it.each([
    [{ maxTotal: 5 }, '"maxTotal" is not an option. It belongs in config'],
    [{ config: { removeAbandonedTimeout: 5 } }, 'It belongs in abandoned'],
    [{ config: { maxTotalPerKey: 5 } }, 'It belongs in the config of a pool with keyed: true'],
    [{ keyed: true, config: { minIdle: 1 } }, 'Did you mean minIdlePerKey?'],
  ])('on the misplaced option in %j', async (db, advice) => {
    await expect(startContext({ db })).rejects.toThrow(advice);
  });

  it('on a decorator that names no registered pool', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Typo {
      @UsePooled('dv')
      async run() {}
    }
    await expect(startContext({ providers: [Typo] })).rejects.toMatchObject({
      code: 'POOL_NOT_FOUND',
      message: expect.stringMatching(/"dv" is used by Typo.run\(\).*pools are: "db"/),
    });
    await expect(startContext({ providers: [DefaultUser] })).rejects.toThrow(/pool "default"/);
    await expect(bootWith([], [Typo])).rejects.toThrow(/needs PoolModule.forRoot/);
  });

  it('on decorators that would do nothing', async () => {
    @Controller()
    @UsePooled('db')
    class Mistakes {
      async forgot(@Pooled('db') _db: Connection) {}

      @UsePooled('db', { key: 'a' })
      async keyed() {}
    }
    await expect(startContext({ controllers: [Mistakes] })).rejects.toMatchObject({
      faults: expect.arrayContaining([
        expect.stringContaining('Mistakes, which has no handlers'),
        expect.stringContaining('Mistakes.forgot() has @Pooled("db"), but no @UsePooled("db")'),
        expect.stringContaining('not keyed, but Mistakes.keyed() gives it a key'),
      ]),
    });
  });

  it('on a decorator with bad options, or in the wrong place', () => {
    expect(() => UsePooled('db', { maxWaitMillis: 'soon' })).toThrow(/maxWaitMillis is "soon"/);
    expect(() => UsePooled('db')(Connection, 'make', { value() {} })).toThrow(/instance method/);
    expect(() => Pooled('db')(Connection, undefined, 0)).toThrow(/use @InjectPooled/);
  });

  it('if the first objects cannot be made, and closes those that were', async () => {
    const [broken, healthy] = [factory(), factory()];
    broken.failure = new Error('refused');
    const db = { factory: broken, config: { minIdle: 1 } };
    const pools = [{ name: 'cache', factory: healthy, config: { minIdle: 1 } }];
    await expect(startContext({ db, pools })).rejects.toThrow(/Pool "db".*refused/);
    expect(healthy.made).toMatchObject([{ destroyedFor: 'closed' }]);

    const started = await startContext({ db: { ...db, failFast: 'false' } });
    expect(started.logs.join()).toContain('refused');
    broken.failure = undefined;
    expect(await started.pools.run('db', (connection) => connection.query())).toBe(1);
  });
});
