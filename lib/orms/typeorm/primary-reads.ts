import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { expectWrite } from '../common/replica-reads.js';
import type { DataSource, EntityManager } from './typeorm.interface.js';

/** Each reads its rows first, and writes only the difference. From a replica that would lose updates. */
const PERSISTING = ['save', 'remove', 'softRemove', 'recover'] as const;

const pools = new WeakMap<DataSource, AnyPool>();
const patched = new WeakSet<EntityManager>();

/** Keeps the reads that TypeORM needs from the primary off the replicas, under `@UseReplica()` too. */
export function keepOnPrimary(source: DataSource, pool: AnyPool): void {
  pools.set(source, pool);
  const createQueryRunner = source.createQueryRunner.bind(source);
  source.createQueryRunner = (mode) => {
    if (mode === 'master' && source.defaultReplicationModeForReads?.() !== 'master')
      expectWrite(pool);
    return createQueryRunner(mode);
  };

  // On the prototype, as each query runner makes a manager of its own.
  const prototype = Object.getPrototypeOf(source.manager) as EntityManager;
  if (patched.has(prototype)) return;
  patched.add(prototype);
  for (const name of PERSISTING) {
    const persist = prototype[name];
    prototype[name] = function (...args) {
      const own = pools.get(this.dataSource ?? this.connection);
      if (own) expectWrite(own);
      return persist.apply(this, args);
    };
  }
}
