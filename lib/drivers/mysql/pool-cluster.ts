import type mysql from 'mysql2';
import { warnIgnored } from '../../orms/common/settings-check.js';
import type { SqlPool } from '../../sql/drop-in/drop-in-options.js';

/** What TypeORM's `replication` uses of mysql2's pool cluster, which would go round the pool. */
export function poolCluster(pool: SqlPool, createPool: (config: unknown) => mysql.Pool) {
  let primary: mysql.Pool;
  return {
    add(id: string, config: unknown): void {
      if (id === 'MASTER') primary = createPool(config);
      else warnIgnored(pool, 'replication.slaves', 'Its reads go to the primary.');
    },
    getConnection: (_pattern: string, callback: () => void) => primary.getConnection(callback),
    end: (callback: () => void) => primary.end(callback),
  };
}
