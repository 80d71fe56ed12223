import { HANDLE } from '../core/handle/lease-handle.js';
import { HandleClient } from './legacy/handle-client.js';
import type { TransactionManager } from './transaction-manager.js';
import type { Transaction } from './transaction.js';

/** Reading this property of a handle that a transaction gave out gives that transaction. */
const BOUND = Symbol('transaction');

/** A handle whose statements are inside `transaction`, whichever async context they come from. */
export function bindHandle<T extends object>(
  handle: T,
  transaction: Transaction,
  manager: TransactionManager,
): T {
  const client = new HandleClient(transaction.queue, manager, transaction);
  const bound: T = new Proxy(handle, {
    get(target, name) {
      if (name === BOUND) return transaction;
      const value: unknown = Reflect.get(target, name);
      if (name === HANDLE || name === 'constructor' || typeof value !== 'function') return value;
      return (...args: unknown[]) => {
        const result = client.through((): unknown => Reflect.apply(value, target, args));
        return result === target ? bound : result;
      };
    },
  });
  return bound;
}

export function boundTransactionOf(handle: object): Transaction | undefined {
  return (handle as { [BOUND]?: Transaction })[BOUND];
}
