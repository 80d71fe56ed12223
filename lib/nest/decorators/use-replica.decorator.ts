import { DEFAULT_POOL_NAME } from '../../core/base-generic-object-pool.js';
import { readReplicaUse } from '../call/pool-use.js';
import { decoratorFor, type UsePooledDecorator } from './use-pooled.decorator.js';

/**
 * Declares that the method only reads, and may read data as old as `maxLagMillis`. What it sends to the
 * pool, through any ORM or handle, goes to one of the pool's `readReplicas` if one can serve it. It
 * borrows nothing. On a class, it applies to every handler.
 */
export function UseReplica(name: string = DEFAULT_POOL_NAME): UsePooledDecorator {
  return decoratorFor(readReplicaUse(name));
}
