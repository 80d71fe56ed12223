import { Injectable } from '@nestjs/common';
import { readSettings, throwingFaults } from '../core/config/read-settings.js';
import { millis, string, type ValueType } from '../core/config/value-types.js';
import type { PoolErrorCode } from '../core/index.js';
import { startTimer } from '../core/utils/detached.js';
import { PoolService } from '../module/pool.service.js';
import type { AnyPool } from '../nest/pool-locator.js';
import { DataSource } from '../sql/data-source.js';
import type { PoolHealth, PoolHealthOptions, PoolHealthResult } from './pool-health.interface.js';

/** The default of Terminus's own checks, and of a Kubernetes probe. */
const DEFAULT_TIMEOUT_MILLIS = 1000;

const OPTION_TYPES = new Map<string, ValueType>([
  ['key', string],
  ['timeoutMillis', millis(1)],
]);

type Verdict = PoolErrorCode | undefined;

/** Tells whether pools could serve, without borrowing and without queueing. Terminus is optional. */
@Injectable()
export class PoolHealthIndicator {
  constructor(private readonly pools: PoolService) {}

  /** Checks one pool, or without a name all of them. Replicas are then shown under their primary. */
  async check(name?: string, options?: PoolHealthOptions): Promise<PoolHealthResult> {
    const { key, timeoutMillis = DEFAULT_TIMEOUT_MILLIS } = throwingFaults(name, (faults) =>
      readSettings(OPTION_TYPES, options, faults),
    ) as { key?: string; timeoutMillis?: number };
    const pools = name === undefined ? this.neededPools() : [this.pools.get(name)];

    let timer: NodeJS.Timeout | undefined;
    const timeUp = new Promise<Verdict>((resolve) => {
      timer = startTimer(() => resolve('POOL_TIMEOUT'), timeoutMillis, true);
    });
    const results = await Promise.all(
      pools.map(async (pool) => {
        const ownKey = pool.internals.isKeyed ? key : undefined;
        const verdict = await Promise.race([pool.internals.probe(ownKey), timeUp]);
        return [pool.name, describe(pool, ownKey, verdict)] as const;
      }),
    ).finally(() => clearTimeout(timer));
    return Object.fromEntries(results);
  }

  private neededPools(): AnyPool[] {
    const all = this.pools.names().map((name): AnyPool => this.pools.get(name));
    const replicas = all.flatMap((pool) => DataSource.find(pool)?.router?.pools ?? []);
    return all.filter((pool) => !replicas.includes(pool));
  }
}

function describe(pool: AnyPool, key: string | undefined, code: Verdict): PoolHealth {
  const { internals, paused } = pool;
  const readReplicas = DataSource.find(pool)?.router?.status(key);
  const { budget } = internals.stats();
  const { numActive, numIdle, numWaiters } = internals.stats(key);
  return {
    status: code ? 'down' : 'up',
    ...(code && { code }),
    saturated: internals.isSaturated(key),
    numActive,
    numIdle,
    numWaiters,
    ...(paused && { paused }),
    ...(readReplicas && { readReplicas }),
    // Its members' names and its error may name hosts.
    ...(budget && {
      budget: {
        held: budget.held,
        total: budget.total,
        maxTotal: budget.maxTotal,
        reachable: budget.reachable,
      },
    }),
  };
}
