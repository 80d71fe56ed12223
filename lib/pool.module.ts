import { type DynamicModule, Module } from '@nestjs/common';
import { PoolHealthIndicator } from './health/pool.health.js';
import type {
  AsyncPoolDefinition,
  PoolDefinition,
} from './module/interfaces/pool-definition.interface.js';
import type {
  PoolModuleAsyncOptions,
  PoolModuleOptions,
} from './module/interfaces/pool-module-options.interface.js';
import { PoolCoreModule } from './module/pool-core.module.js';
import { PoolFeatureModule } from './module/pool-feature.module.js';
import { ShutdownRelay } from './module/pool.lifecycle.js';
import { checkDefinitions } from './module/read-options.js';

/** Registers an app's pools. It sits above the layers, as it provides the health indicator too. */
@Module({})
export class PoolModule {
  /** Import once, in the root module. It is global. */
  static forRoot({ pools, ...options }: PoolModuleOptions = {}): DynamicModule {
    return root(PoolCoreModule.register(options), pools);
  }

  static forRootAsync({ pools, ...options }: PoolModuleAsyncOptions): DynamicModule {
    return root(PoolCoreModule.registerAsync(options), pools);
  }

  /** Registers pools. Their names are app-wide, so any module can use them. */
  static forFeature(pools: PoolDefinition[]): DynamicModule {
    checkDefinitions(pools);
    return { module: PoolModule, imports: pools.map((pool) => PoolFeatureModule.register(pool)) };
  }

  /** Registers pools whose settings come from other providers. */
  static forFeatureAsync(pools: AsyncPoolDefinition[]): DynamicModule {
    checkDefinitions(pools);
    const imports = pools.map((pool) => PoolFeatureModule.registerAsync(pool));
    return { module: PoolModule, imports };
  }
}

function root(core: DynamicModule, pools: PoolDefinition[] = []): DynamicModule {
  return {
    module: PoolModule,
    global: true,
    imports: [core, ...PoolModule.forFeature(pools).imports!],
    providers: [PoolHealthIndicator, ShutdownRelay],
    exports: [PoolHealthIndicator],
  };
}
