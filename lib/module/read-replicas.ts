import { readSettings } from '../core/config/read-settings.js';
import { millis, type ValueType } from '../core/config/value-types.js';
import { quote } from '../core/utils/text.js';
import type { AnyPool } from '../nest/pool-locator.js';
import { findMismatch } from '../sql/replicas/check-replicas.js';

const DEFAULT_MAX_LAG_MILLIS = 5000;

export interface ReplicaSettings {
  pools: string[];
  maxLagMillis: number;
}

const names: ValueType<string[]> = {
  allowed: "an array of pools' names, or the names with commas between them",
  parse(value) {
    // An env file may put quotes round the list, or round each name.
    const list = typeof value === 'string' ? value.replace(/["']/g, '').split(',') : value;
    if (!Array.isArray(list) || !list.every((name) => typeof name === 'string')) return undefined;
    return [...new Set(list.map((name) => name.trim()).filter(Boolean))];
  },
};

const OPTIONS = new Map<string, ValueType>([
  ['pools', names],
  // The checks come five times in this period.
  ['maxLagMillis', millis(100)],
]);

/** Unset if the option names no pool, so that it then costs nothing. */
export function readReplicaSettings(given: unknown, faults: string[]): ReplicaSettings | undefined {
  const read: Partial<ReplicaSettings> = readSettings(OPTIONS, given, faults, 'readReplicas');
  const { pools, maxLagMillis = DEFAULT_MAX_LAG_MILLIS } = read;
  return pools?.length ? { pools, maxLagMillis } : undefined;
}

interface Registered {
  readonly pool: AnyPool;
  readonly replicas: ReplicaSettings | undefined;
}

/** Finds a pool's replicas once the app has all its pools, and adds what is wrong to `faults`. */
export function findReplicas(
  { pool: primary, replicas }: Registered,
  all: ReadonlyMap<string, Registered>,
  faults: string[],
): AnyPool[] {
  return replicas!.pools.flatMap((name) => {
    const found = all.get(name);
    if (!found) {
      const known = [...all.keys()].map(quote).join(', ');
      faults.push(`The replica ${quote(name)} is not registered. The app's pools are: ${known}`);
      return [];
    }
    const fault =
      findMismatch(primary, found.pool) ??
      (found.replicas && `The replica ${quote(name)} has readReplicas of its own`);
    if (fault) faults.push(fault);
    return [found.pool];
  });
}
