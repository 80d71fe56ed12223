import type { Type } from '@nestjs/common';
import { PoolConfigError } from '../../core/index.js';
import { METHOD_TRIGGERS, readTriggers } from '../call/cancel-triggers.js';
import type { CancellableOptions } from '../use-pooled-options.interface.js';
import { attachTo, attachToHandlers, injectLocator } from './attach.js';
import { CLASS_TRIGGERS } from './pooled-method.js';
import type { UsePooledDecorator } from './use-pooled.decorator.js';

/**
 * Cancels the method's database work when its client leaves, an interceptor gives up on it, or
 * `timeoutMillis` passes. Its running statements are stopped on the server, later ones are refused with
 * `CALL_CANCELLED`, and its transactions roll back. On a class, it applies to every handler.
 */
export function Cancellable(options?: CancellableOptions): UsePooledDecorator {
  const triggers = readTriggers(METHOD_TRIGGERS, options);
  return (target: object, name?: string | symbol, descriptor?: PropertyDescriptor) => {
    if (name === undefined) {
      const type = target as Type;
      Reflect.defineMetadata(CLASS_TRIGGERS, triggers, type);
      injectLocator(type.prototype as object);
      return attachToHandlers(type);
    }
    if (typeof target === 'function' || typeof descriptor?.value !== 'function') {
      throw new PoolConfigError(undefined, [
        `@Cancellable() is on ${String(name)}, but belongs on a class or an instance method`,
      ]);
    }
    injectLocator(target);
    attachTo(target, name, descriptor).triggers = triggers;
  };
}
