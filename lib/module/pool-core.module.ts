import { ConfigurableModuleBuilder, Global, Inject, Module, type NestModule } from '@nestjs/common';
import { APP_FILTER, ApplicationConfig, HttpAdapterHost, ModuleRef } from '@nestjs/core';
import { DEFAULT_POOL_NAME } from '../core/base-generic-object-pool.js';
import { startReadHistory } from '../nest/call-context.js';
import { APP_POOLS, type AppPools } from '../nest/pool-locator.js';
import { PoolUnavailableFilter } from '../nest/request/pool-unavailable.filter.js';
import { PooledInterceptor } from '../nest/request/pooled.interceptor.js';
import { DataSource } from '../sql/data-source.js';
import type { PoolModuleOptions } from './interfaces/pool-module-options.interface.js';
import { makeFactory } from './pool-feature.module.js';
import { PoolExplorer } from './pool.explorer.js';
import { PoolLifecycle } from './pool.lifecycle.js';
import { PoolRegistry } from './pool.registry.js';
import { PoolService } from './pool.service.js';
import { checkDefinitions, readModuleOptions } from './read-options.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<PoolModuleOptions>({ moduleName: 'Pool' })
    .setFactoryMethodName('createPoolOptions')
    .build();

async function createPools(options: PoolModuleOptions | undefined, moduleRef: ModuleRef) {
  const settings = readModuleOptions(options);
  const { pools = [] } = settings;
  const registry = new PoolRegistry(settings);
  checkDefinitions(pools);
  for (const pool of pools) {
    registry.add(pool.name ?? DEFAULT_POOL_NAME, pool, await makeFactory(pool, moduleRef));
  }
  return { locator: registry };
}

/** What an app has once: the registry, and the hooks that start and stop its pools. */
@Global()
@Module({
  providers: [
    {
      provide: APP_POOLS,
      inject: [MODULE_OPTIONS_TOKEN, ModuleRef],
      useFactory: createPools,
    },
    { provide: APP_FILTER, useClass: PoolUnavailableFilter },
    PoolExplorer,
    PoolLifecycle,
    PoolService,
  ],
  exports: [APP_POOLS, PoolLifecycle, PoolService],
})
export class PoolCoreModule extends ConfigurableModuleClass implements NestModule {
  constructor(
    @Inject(APP_POOLS) private readonly pools: AppPools<PoolRegistry>,
    private readonly adapterHost: HttpAdapterHost,
    private readonly config: ApplicationConfig,
    private readonly explorer: PoolExplorer,
  ) {
    super();
  }

  /**
   * Routes that use a drop-in pool have no decorator, and need the interceptor to be named as holders.
   * So do routes that call a provider's `@Cancellable()` method, for it to hear that the client left.
   * This is the one hook between the making of the providers and the binding of the routes.
   */
  configure(): void {
    const registry = this.pools.locator;
    const hasDropIn = registry
      .names()
      .some((name) => DataSource.find(registry.get(name))?.hasDropIn);
    if (hasDropIn || this.explorer.hasCancellableProvider()) {
      this.config.addGlobalInterceptor(new PooledInterceptor());
    }
    if (registry.names().some((name) => registry.isReplica(name)))
      this.adapterHost.httpAdapter.use(startReadHistory);
  }
}
