import { Inject, Injectable, type Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { PoolConfigError } from '../core/index.js';
import { describePool } from '../core/utils/text.js';
import { checkTransactional } from '../nest/call/sql-claim.js';
import { attachToHandlers, methodsOf, usesPools } from '../nest/decorators/attach.js';
import { checkClass } from '../nest/decorators/check-class.js';
import { classDecoratorOf, isHandler, PooledMethod } from '../nest/decorators/pooled-method.js';
import { APP_POOLS, type AppPools, type PoolUser } from '../nest/pool-locator.js';
import { PooledInterceptor } from '../nest/request/pooled.interceptor.js';
import type { PoolRegistry } from './pool.registry.js';

/** Finds the classes that have pool decorators, so that a mistake stops start-up and not a request. */
@Injectable()
export class PoolExplorer {
  constructor(
    @Inject(APP_POOLS) private readonly pools: AppPools<PoolRegistry>,
    private readonly modules: ModulesContainer,
  ) {
    // A base class's decorator has not seen the handlers of its subclasses. Nest has already made its
    // interceptors by now, but has not yet read the routes.
    for (const { type } of this.users()) {
      if (classDecoratorOf(type)) attachToHandlers(type, new PooledInterceptor());
    }
  }

  /** Nest injects no property into what `useFactory` and `useValue` provide. */
  supplyLocator(): void {
    for (const { instance } of this.users()) {
      if (instance && !instance[APP_POOLS]) Reflect.set(instance, APP_POOLS, this.pools);
    }
  }

  /** Whether a method is cancellable that is no handler, and so relies on its caller's interceptor. */
  hasCancellableProvider(): boolean {
    return this.users().some(({ type }) =>
      methodsOf(type).some(
        ({ owner, name }) =>
          PooledMethod.find(owner, name)?.triggers && !isHandler(Reflect.get(owner, name)),
      ),
    );
  }

  checkDecorators(): void {
    const registry = this.pools.locator;
    const faults: string[] = [];
    for (const type of new Set(this.users().map((user) => user.type))) {
      const found = checkClass(type, ({ name, key, transaction }, user) => {
        if (!registry.has(name))
          throw registry.notFound(name, `is used by ${user}, but is not registered`);
        if (transaction) checkTransactional(registry.get(name));
        if (key && !registry.get(name).internals.isKeyed) {
          faults.push(`${describePool(name)} is not keyed, but ${user} gives it a key`);
        }
      });
      faults.push(...found);
    }
    if (faults.length > 0) throw new PoolConfigError(undefined, faults);
  }

  private users(): { type: Type; instance: PoolUser | undefined }[] {
    return [...this.modules.values()]
      .flatMap(({ providers, controllers, injectables, middlewares }) =>
        [providers, controllers, injectables, middlewares].flatMap((all) => [...all.values()]),
      )
      .flatMap(({ instance, metatype }: { instance: unknown; metatype: unknown }) => {
        const made = typeof instance === 'object' && instance ? instance : undefined;
        const prototype = (made ? Object.getPrototypeOf(made) : (metatype as Type)?.prototype) as
          object | undefined;
        return prototype && usesPools(prototype)
          ? [{ type: prototype.constructor as Type, instance: made }]
          : [];
      });
  }
}
