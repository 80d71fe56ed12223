import { setImmediate } from 'node:timers';
import type pg from 'pg';
import { asReplicaRead, warnUnlessReplicated } from '../../orms/common/replica-reads.js';
import type { SqlPool } from '../../sql/drop-in/drop-in-options.js';

type Connected = (error: unknown, ...rest: unknown[]) => void;

/**
 * Finds the pools that TypeORM makes for `replication.slaves`, which nothing in their settings tells.
 * It makes those first and tries each with one checkout, and as the last of these ends it makes the
 * master's. Nothing else makes a pool as the direct result of another's only checkout.
 */
export function routingSlaves(Base: typeof pg.Pool, pool: SqlPool): typeof pg.Pool {
  /** The pools that have had exactly one checkout. */
  const tried = new Set<pg.Pool>();
  const slaves = new WeakSet<pg.Pool>();
  let isAfterTrial = false;

  function noteTrial(face: pg.Pool): void {
    tried.add(face);
    isAfterTrial = true;
    // A tick that a microtask schedules runs when no microtask is left, and before any timer or I/O.
    queueMicrotask(() => process.nextTick(() => (isAfterTrial = false)));
  }

  return class Pool extends Base {
    constructor(config?: pg.PoolConfig) {
      super(config);
      if (isAfterTrial && tried.size > 0) {
        for (const face of tried) slaves.add(face);
        tried.clear();
        warnUnlessReplicated(pool, 'replication.slaves');
      }
      const checkOut = this.connect.bind(this) as (callback?: Connected) => unknown;
      let checkouts = 0;
      const connect = (callback?: Connected) => {
        if (slaves.has(this)) return asReplicaRead(pool, () => checkOut(callback));
        if (++checkouts === 2) tried.delete(this);
        if (checkouts > 1 || !callback) return checkOut(callback);
        const answer: Connected = (error, ...rest) => {
          if (!error && checkouts === 1) noteTrial(this);
          callback(error, ...rest);
        };
        // Each gets a turn of its own, so that what follows from two data sources' trials cannot mix.
        return checkOut((...outcome) => setImmediate(answer, ...outcome));
      };
      Object.assign(this, { connect });
    }
  };
}
