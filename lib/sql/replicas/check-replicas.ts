import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { quote } from '../../core/utils/text.js';
import type { Replication } from './replication.interface.js';

/** Unset for a pool that is not on a real database. */
export function replicationOf(pool: AnyPool): Replication | undefined {
  return pool.internals.factory.replication as Replication | undefined;
}

/** What would keep `replica` from serving the reads of `primary`, if anything. */
export function findMismatch(primary: AnyPool, replica: AnyPool): string | undefined {
  const name = `The replica ${quote(replica.name)}`;
  const [own, other] = [primary.internals, replica.internals];
  if (replica === primary) return 'The pool is among its own readReplicas';
  if (!other.factory.dialect)
    return `${name} needs a factory from postgresFactory() or mysqlFactory()`;
  const [database, otherDatabase] = [primary, replica].map((pool) => replicationOf(pool)?.database);
  // A test has put a fake in the place of one of them.
  if (!database || !otherDatabase) return undefined;
  if (database !== otherDatabase)
    return `${name} is on ${otherDatabase}, but this pool is on ${database}`;
  if (own.isKeyed !== other.isKeyed) {
    const [is, isNot] = own.isKeyed ? ['this pool', 'it'] : ['it', 'this pool'];
    return `${name} must take the same keys as this pool, but ${is} is keyed and ${isNot} is not`;
  }
  if (own.factory.session && !other.factory.session)
    return `${name} has no session option, so reads there would run without their tenant's settings`;
  return undefined;
}
