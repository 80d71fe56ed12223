import { Inject } from '@nestjs/common';
import { DEFAULT_POOL_NAME } from '../core/base-generic-object-pool.js';

/** Nest prints the description of a token that it cannot find. */
function token(role: string, name: string): symbol {
  return Symbol.for(`${role} "${name}", which PoolModule.forFeature() registers`);
}

/** The injection token of a pool. */
export function getPoolToken(name: string = DEFAULT_POOL_NAME): symbol {
  return token('pool', name);
}

export function getHandleToken(name: string): symbol {
  return token('a handle on pool', name);
}

export function getFactoryToken(name: string): symbol {
  return token('the factory of pool', name);
}

/** Injects the pool itself. */
export function InjectPool(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getPoolToken(name));
}

/**
 * Injects a handle on whichever object the running call holds, so a singleton can use it. It never
 * borrows: outside `@UsePooled()` and `PoolService.run()`, using it throws `NO_POOL_SCOPE`.
 */
export function InjectPooled(
  name: string = DEFAULT_POOL_NAME,
): PropertyDecorator & ParameterDecorator {
  return Inject(getHandleToken(name));
}
