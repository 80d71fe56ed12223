import type { AbandonedConfig } from '../config/abandoned.config.js';
import type { Duration } from '../config/value-types.js';
import type { PoolBudget } from './pool-budget.interface.js';

/** A pool's place in an app. `PoolModule` fills this in. */
export interface PoolContext<Config> {
  /** Names the pool in errors and reports. Default: `'default'`. */
  name?: string;
  /** Settings that override the factory's defaults and yield to the pool's own. */
  defaults?: { config?: Config; abandoned?: AbandonedConfig };
  /** A cap that this pool shares with others, such as the app's other instances. */
  budget?: PoolBudget;
}

/** Settings to change. `undefined` leaves one as it is, and `null` puts it back to its default. */
export type ConfigChanges<Config> = {
  [Name in keyof Config]?: Name extends 'perKey'
    ? Record<
        string,
        ConfigChanges<NonNullable<Config[Name]>[keyof NonNullable<Config[Name]>]> | null
      > | null
    : Config[Name] | null;
};

export interface ClearOptions {
  /** Also retire the objects that are lent or being made, each as it comes back. */
  lent?: boolean;
}

export interface CloseOptions {
  /** How long to wait for lent objects before revoking them. -1 waits forever. Default: 10 s. */
  timeoutMillis?: Duration | undefined;
}
