import { type DynamicModule, Module, type Provider, type Type } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { DEFAULT_POOL_NAME } from '../core/base-generic-object-pool.js';
import { currentHandle } from '../nest/current-handle.js';
import { APP_POOLS, type AppPools } from '../nest/pool-locator.js';
import type {
  AnyPoolFactory,
  AsyncPoolDefinition,
  PoolDefinition,
  PoolSettings,
} from './interfaces/pool-definition.interface.js';
import type { PoolRegistry } from './pool.registry.js';
import { getFactoryToken, getHandleToken, getPoolToken } from './pool.tokens.js';
import { checkAsyncDefinition } from './read-options.js';

const POOL_SETTINGS = Symbol('pool settings');
const MODULE_ID = Symbol('pool module id');
let moduleCount = 0;

/** An arrow function is left for the pool to refuse, which says what a factory is. */
function isClass(factory: unknown): factory is Type<AnyPoolFactory> {
  return typeof factory === 'function' && factory.prototype !== undefined;
}

/** For settings that arrive too late to make their factory class a provider. */
export async function makeFactory(settings: PoolSettings | undefined, moduleRef: ModuleRef) {
  const factory = settings?.factory;
  return isClass(factory) ? moduleRef.create(factory) : (factory as AnyPoolFactory);
}

/** One pool. Each has a module of its own, where a second of the same name cannot replace it unseen. */
@Module({})
export class PoolFeatureModule {
  static register(definition: PoolDefinition): DynamicModule {
    const { name = DEFAULT_POOL_NAME, factory } = definition;
    const provide = getFactoryToken(name);
    return featureModule(name, definition, [
      { provide: POOL_SETTINGS, useFactory: () => definition },
      isClass(factory) ? { provide, useClass: factory } : { provide, useFactory: () => factory },
    ]);
  }

  static registerAsync(definition: AsyncPoolDefinition): DynamicModule {
    const { name = DEFAULT_POOL_NAME, inject, useFactory } = definition;
    checkAsyncDefinition(name, definition);
    return featureModule(name, definition, [
      { provide: POOL_SETTINGS, inject, useFactory },
      {
        provide: getFactoryToken(name),
        inject: [POOL_SETTINGS, ModuleRef],
        useFactory: makeFactory,
      },
    ]);
  }
}

function featureModule(
  name: string,
  { imports }: Pick<PoolDefinition, 'imports'>,
  providers: Provider[],
): DynamicModule {
  const pool = getPoolToken(name);
  const handle = getHandleToken(name);
  return {
    module: PoolFeatureModule,
    global: true,
    imports,
    providers: [
      ...providers,
      // Nest 10 merges dynamic modules whose metadata looks the same as text.
      { provide: MODULE_ID, useValue: ++moduleCount },
      {
        provide: pool,
        inject: [APP_POOLS, POOL_SETTINGS, getFactoryToken(name)],
        useFactory: (
          { locator }: AppPools<PoolRegistry>,
          settings: PoolSettings,
          factory: AnyPoolFactory,
        ) => locator.add(name, settings, factory),
      },
      {
        provide: handle,
        inject: [APP_POOLS, pool],
        useFactory: ({ locator }: AppPools) => currentHandle(locator, name),
      },
    ],
    exports: [pool, handle],
  };
}
