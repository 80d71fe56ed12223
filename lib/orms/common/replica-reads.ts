import { contextStorage, currentContext, onReplicas } from '../../context/async-context.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { DataSource } from '../../sql/data-source.js';
import { warnIgnored } from './settings-check.js';

/** Checks a client out for a read that an ORM's own routing would have sent to a replica. */
export function asReplicaRead<Result>(pool: AnyPool, checkOut: () => Result): Result {
  return contextStorage.run(onReplicas(currentContext(), [pool.name]), checkOut);
}

/** Keeps the running code's reads on the primary from now on, since a write will depend on them. */
export function expectWrite(pool: AnyPool): void {
  DataSource.of(pool).router?.expectWrite(currentContext());
}

export function warnUnlessReplicated(pool: AnyPool, setting: string): void {
  if (DataSource.of(pool).router) return;
  warnIgnored(pool, setting, 'Its reads go to the primary until the pool has readReplicas.');
}

/** Gives each item in turn, as the ORMs do with the entries of their `replication`. */
export function rotate<Item>(items: Item[]): Item | undefined {
  if (items.length > 1) items.push(items.shift()!);
  return items[0];
}
