import type { BaseGenericObjectPool } from '../core/index.js';

export type AnyPool = BaseGenericObjectPool<object, unknown>;

/** Finds an app's pools by name. */
export interface PoolLocator {
  /** Throws `POOL_NOT_FOUND` for a name that is not registered. */
  get(name: string): AnyPool;
}

/**
 * The locator's token, and the property that it is injected into. Nest prints the description when it
 * cannot find the provider.
 */
export const POOL_LOCATOR = Symbol.for('nestjs-pool needs PoolModule.forRoot() in the root module');

export interface PoolUser {
  [POOL_LOCATOR]?: PoolLocator;
}
