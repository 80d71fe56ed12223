import type { Type } from '@nestjs/common';
import { PoolError } from '../../core/index.js';
import { isThenable } from '../../core/utils/promises.js';
import type { PooledCall } from '../call/pooled-call.js';
import { APP_POOLS, type PoolLocator, type PoolUser } from '../pool-locator.js';
import { withCodeOnly } from '../request/unavailable.js';
import { currentContext, locatorIn, type CallContext } from '../call-context.js';
import { declaredForm } from './declared-form.js';
import { POOLED_METHOD, type PooledMethod } from './pooled-method.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

function missingLocator(label: string): PoolLocator {
  return {
    get(name) {
      throw new PoolError(
        'NO_POOL_SCOPE',
        name,
        `${label}() has @UsePooled(), but Nest did not make its object, so it cannot find the pools. ` +
          "Make the class a provider. In a unit test, use withPooled() from 'nestjs-pool/testing'.",
      );
    },
  };
}

/** Whether this is the call that the interceptor is waiting for. Others may have wrapped it since. */
function isAwaitedHandler(context: CallContext, wrapper: Method, method: PooledMethod): boolean {
  if (context !== context.request) return false;
  const handler = context.request.context.getHandler();
  return handler === wrapper || Reflect.getMetadata(POOLED_METHOD, handler) === method;
}

/** Returns a function that borrows around `original`, and that other decorators take for it. */
export function wrapMethod(original: Method, method: PooledMethod, returnType: unknown): Method {
  const form = declaredForm(original, returnType);

  function wrapper(this: unknown, ...args: unknown[]): unknown {
    const self = this as PoolUser | undefined;
    const plan = method.planFor((self?.constructor ?? Object) as Type);
    const context = currentContext();
    const locator =
      locatorIn(context, self?.[APP_POOLS]?.locator) ??
      context.locator ??
      missingLocator(plan.label);
    const isHandler = isAwaitedHandler(context, wrapper, method);
    const invoke = (call: PooledCall) => {
      for (const { index, use } of plan.params) args[index] = call.handleOf(use);
      return original.apply(self, args);
    };
    const result = form({ plan, locator, context, isHandler, args, invoke });
    return plan.isFieldResolver && isThenable(result) ? withCodeOnly(result, locator) : result;
  }

  // Without the metadata a route loses its guards, and without the name Swagger loses its body.
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
  Reflect.defineMetadata(POOLED_METHOD, method, wrapper);
  return Object.defineProperty(wrapper, 'name', { value: original.name });
}
