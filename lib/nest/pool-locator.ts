import type { AnyPool } from '../core/base-generic-object-pool.js';

export type { AnyPool };

/** Finds an app's pools by name. */
export interface PoolLocator {
  /** Throws `POOL_NOT_FOUND` for a name that is not registered. */
  get(name: string): AnyPool;
  /** Set by a test whose fakes replace whatever Nest has injected. */
  readonly overrides?: boolean;
}

/**
 * The token of `AppPools`, and the property that it is injected into. Nest prints the description when
 * it cannot find the provider.
 */
export const APP_POOLS = Symbol.for('nestjs-pool needs PoolModule.forRoot() in the root module');

/** A box, since instrumentation wraps each provider in a proxy and traces every call on it. */
export interface AppPools<Locator extends PoolLocator = PoolLocator> {
  readonly locator: Locator;
}

export interface PoolUser {
  [APP_POOLS]?: AppPools;
}
