import type { Type } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { DEFAULT_POOL_NAME } from '../../core/base-generic-object-pool.js';
import { PoolConfigError } from '../../core/index.js';
import { type PoolUse, readPoolUse } from '../call/pool-use.js';
import type { UsePooledOptions } from '../use-pooled-options.interface.js';
import { attachTo, attachToHandlers, injectLocator } from './attach.js';
import { CLASS_USES, classUsesOf, decoratorName, mergeUses } from './pooled-method.js';

/** Decorates a class, or a method whose result can be waited for, since a borrow may have to wait. */
export interface UsePooledDecorator {
  // oxlint-disable-next-line typescript/no-unsafe-function-type -- fits Nest's applyDecorators()
  (target: Function): void;
  <
    Method extends (
      ...args: never[]
    ) =>
      | PromiseLike<unknown>
      | Observable<unknown>
      | (AsyncIterable<unknown> & { pipe?: never; pipeTo?: never })
      | AsyncIterator<unknown>,
  >(
    target: object,
    name: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): void;
}

/**
 * Borrows from a pool just before the method runs, and returns the object when its work is over. A call
 * made while the caller holds a lease on that pool joins it. On a class, it applies to every handler.
 */
export function UsePooled(options?: UsePooledOptions): UsePooledDecorator;
export function UsePooled(name: string | undefined, options?: UsePooledOptions): UsePooledDecorator;
export function UsePooled(
  first?: string | UsePooledOptions,
  options?: UsePooledOptions,
): UsePooledDecorator {
  return decoratorFor(
    typeof first === 'object'
      ? readPoolUse(DEFAULT_POOL_NAME, first)
      : readPoolUse(first ?? DEFAULT_POOL_NAME, options),
  );
}

export function decoratorFor(use: PoolUse): UsePooledDecorator {
  return (target: object, name?: string | symbol, descriptor?: PropertyDescriptor) => {
    if (name === undefined) {
      const type = target as Type;
      Reflect.defineMetadata(CLASS_USES, mergeUses(...classUsesOf(type), use), type);
      injectLocator(type.prototype as object);
      return attachToHandlers(type);
    }
    if (typeof target === 'function' || typeof descriptor?.value !== 'function') {
      throw new PoolConfigError(use.name, [
        `${decoratorName(use)} is on ${String(name)}, but belongs on a class or an instance method`,
      ]);
    }
    injectLocator(target);
    attachTo(target, name, descriptor).uses.push(use);
  };
}
