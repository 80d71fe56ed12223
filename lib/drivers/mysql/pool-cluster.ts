import { promisify } from 'node:util';
import type mysql from 'mysql2';
import { asReplicaRead, rotate, warnUnlessReplicated } from '../../orms/common/replica-reads.js';
import type { SqlPool } from '../../sql/drop-in/drop-in-options.js';

/** What TypeORM's `replication` uses of mysql2's pool cluster, which would go round the pool. */
export function poolCluster(pool: SqlPool, createPool: (config: unknown) => mysql.Pool) {
  let master: mysql.Pool;
  const slaves: mysql.Pool[] = [];
  return {
    add(id: string, config: unknown): void {
      if (id === 'MASTER') return void (master = createPool(config));
      slaves.push(createPool(config));
      warnUnlessReplicated(pool, 'replication.slaves');
    },
    getConnection(pattern: string, callback: () => void): void {
      const slave = pattern === 'MASTER' ? undefined : rotate(slaves);
      if (slave) asReplicaRead(pool, () => slave.getConnection(callback));
      else master.getConnection(callback);
    },
    end(callback: (error?: unknown) => void): void {
      const ends = [master, ...slaves].map((each) => promisify(each.end.bind(each))());
      Promise.all(ends).then(() => callback(), callback);
    },
  };
}
