import { innermostLease } from '../context/async-context.js';
import { HANDLE } from '../core/handle/lease-handle.js';
import type { PoolLocator } from './pool-locator.js';
import { currentContext, locatorIn, noScopeError } from './call-context.js';

/** Nest would call these on any provider that has them. */
const LIFECYCLE_HOOKS: ReadonlySet<PropertyKey> = new Set([
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
]);

/** Drizzle takes a plain object for its settings, and any class with "Pool" in its name for a pool. */
class CurrentLease {}

/** What `await`, serialisers and Nest's discovery read from an object without meaning to use it. */
function isProbe(name: string | symbol): boolean {
  if (typeof name === 'symbol') return name !== HANDLE;
  return name === 'then' || name === 'toJSON' || name in Object.prototype;
}

/** A handle on whichever object of a pool the running call holds. It never borrows. */
export function currentHandle(locator: PoolLocator, pool: string): object {
  const find = () => {
    const context = currentContext();
    return innermostLease(context, locatorIn(context, locator).get(pool))?.handle;
  };
  const demand = () => {
    const handle = find();
    if (!handle) throw noScopeError(pool, 'an @InjectPooled() handle was used');
    return handle;
  };
  return new Proxy(new CurrentLease(), {
    get(target, name) {
      if (LIFECYCLE_HOOKS.has(name)) return undefined;
      return Reflect.get(find() ?? (isProbe(name) ? target : demand()), name);
    },
    set: (_target, name, value) => Reflect.set(demand(), name, value),
    defineProperty: (_target, name, property) => Reflect.defineProperty(demand(), name, property),
    deleteProperty: (_target, name) => Reflect.deleteProperty(demand(), name),
    has: (target, name) => Reflect.has(find() ?? target, name),
    ownKeys: (target) => Reflect.ownKeys(find() ?? target),
    getOwnPropertyDescriptor: (target, name) =>
      Reflect.getOwnPropertyDescriptor(find() ?? target, name),
    getPrototypeOf: (target) => Reflect.getPrototypeOf(find() ?? target),
  });
}
