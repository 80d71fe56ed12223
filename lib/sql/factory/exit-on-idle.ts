import type { Socket } from 'node:net';
import type { PooledObjectHooks } from '../../core/interfaces/pooled-object-factory.interface.js';
import { isThenable } from '../../core/utils/promises.js';

/** The hooks for `allowExitOnIdle`. A stream of the app's own may have no socket's methods. */
export function exitOnIdle<T extends object>(
  hooks: PooledObjectHooks<T>,
  socketOf: (object: T) => object,
): PooledObjectHooks<T> {
  const ref = (object: T) => void (socketOf(object) as Partial<Socket>).ref?.();
  const unref = (object: T) => void (socketOf(object) as Partial<Socket>).unref?.();
  return {
    activate: ref,
    passivate(object) {
      // Statements that the borrower did not wait for must be answered first.
      const resetting = hooks.passivate?.(object);
      return isThenable(resetting) ? resetting.then(() => unref(object)) : unref(object);
    },
  };
}
