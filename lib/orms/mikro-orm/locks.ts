// MikroORM is told of the transaction only while it checks a lock. Otherwise a flush would begin no
// transaction of its own, and its subscribers would hear of none.
import { OrmLink } from '../common/orm-link.js';
import { withProperty } from '../common/with-property.js';
import type { EntityManager, QueryBuilder } from './mikro-orm.interface.js';

const patched = new WeakSet<QueryBuilder>();

/** Gives the manager a subclass, which its forks then have too. */
export function allowLocksInManager(manager: EntityManager, link: OrmLink): EntityManager {
  // Shared, since the global manager hands a call on to the request's fork.
  const state = { isLocking: false };
  const Base = manager.constructor as new () => EntityManager;

  class PooledManager extends Base {
    override isInTransaction(): boolean {
      return super.isInTransaction() || (state.isLocking && link.transaction() !== undefined);
    }

    override checkLockRequirements(...args: unknown[]): void {
      withProperty(state, 'isLocking', true, () => super.checkLockRequirements(...args));
    }

    override lock(...args: unknown[]): Promise<void> {
      return withProperty(state, 'isLocking', true, () => super.lock(...args));
    }
  }
  Object.defineProperty(PooledManager, 'name', { value: Base.name });
  return Object.setPrototypeOf(manager, PooledManager.prototype) as EntityManager;
}

/** On the prototype, as builders clone themselves. Those of other drivers are not affected. */
export function allowLocksInBuilders(builder: QueryBuilder): QueryBuilder {
  const prototype = Object.getPrototypeOf(builder) as QueryBuilder;
  if (patched.has(prototype)) return builder;
  patched.add(prototype);
  // oxlint-disable-next-line typescript/unbound-method -- it is called on each builder
  const { setLockMode } = prototype;
  prototype.setLockMode = function (...args) {
    const context = this.context ?? OrmLink.of(this.driver)?.transaction();
    return withProperty(this, 'context', context, () => setLockMode.apply(this, args));
  };
  return builder;
}
