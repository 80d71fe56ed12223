import { DEFAULT_POOL_NAME } from '../../core/base-generic-object-pool.js';
import { readTransactionUse } from '../call/pool-use.js';
import type { TransactionOptions } from '../use-pooled-options.interface.js';
import { decoratorFor, type UsePooledDecorator } from './use-pooled.decorator.js';

/**
 * Runs the method in a transaction, which commits if it resolves and rolls back if it rejects. Every
 * handle and drop-in pool that it uses is inside that transaction, however deep the call. On a class,
 * it applies to every handler.
 */
export function Transactional(options?: TransactionOptions): UsePooledDecorator;
export function Transactional(
  name: string | undefined,
  options?: TransactionOptions,
): UsePooledDecorator;
export function Transactional(
  first?: string | TransactionOptions,
  options?: TransactionOptions,
): UsePooledDecorator {
  return decoratorFor(
    typeof first === 'object'
      ? readTransactionUse(DEFAULT_POOL_NAME, first)
      : readTransactionUse(first ?? DEFAULT_POOL_NAME, options),
  );
}
