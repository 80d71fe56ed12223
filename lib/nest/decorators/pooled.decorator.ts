import { DEFAULT_POOL_NAME } from '../../core/base-generic-object-pool.js';
import { PoolConfigError } from '../../core/index.js';
import { injectLocator } from './attach.js';
import { PooledMethod } from './pooled-method.js';

/**
 * Gives a parameter of a `@UsePooled()` method a handle on the borrowed object. It is filled in after
 * the pipes have run, in place of whatever the caller passed.
 */
export function Pooled(name: string = DEFAULT_POOL_NAME): ParameterDecorator {
  return (target, method, index) => {
    if (method === undefined || typeof target === 'function') {
      throw new PoolConfigError(name, [
        '@Pooled() belongs on a parameter of an instance method. In a constructor, use @InjectPooled()',
      ]);
    }
    injectLocator(target);
    PooledMethod.of(target, method).params.push({ name, index });
  };
}
