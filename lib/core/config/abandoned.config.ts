import { Setting } from './setting.decorator.js';
import { type Duration, type Flag, flag, matching, seconds } from './value-types.js';

/** Where leak reports go. */
export interface LogWriter {
  write(text: string): unknown;
}

const logWriter = matching(
  'an object with a write(text) method',
  (value) => typeof (value as Partial<LogWriter>).write === 'function',
);

/** How a pool finds, reports and reclaims objects that their holders never return. */
export class AbandonedConfig {
  /** Reclaim when a borrower finds the pool nearly exhausted: idle < 2 and active > max - 3. */
  @Setting(flag, false)
  removeAbandonedOnBorrow?: Flag | undefined;

  /** Reclaim during maintenance, however busy the pool is. */
  @Setting(flag, false)
  removeAbandonedOnMaintenance?: Flag | undefined;

  /** How long a lent object may go unused. A bare number is **seconds**. Default: 300. */
  @Setting(seconds(), 300)
  removeAbandonedTimeout?: Duration | undefined;

  /** Warn once about an object unused this long, without reclaiming it. Seconds. Default: off. */
  @Setting(seconds('off'), -1)
  suspectTimeout?: Duration | undefined;

  /** Capture each borrow's stack, and write a report for each reclaimed object. */
  @Setting(flag, false)
  logAbandoned?: Flag | undefined;

  /** Count each method call and streamed chunk as use. `lease.value` becomes a handle. */
  @Setting(flag, false)
  useUsageTracking?: Flag | undefined;

  /** Where reports go. Default: Nest's `Logger` in a Nest app, otherwise standard error. */
  @Setting(logWriter)
  logWriter?: LogWriter;

  constructor(settings?: AbandonedConfig) {
    Object.assign(this, settings);
  }
}
