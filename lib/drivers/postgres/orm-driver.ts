import type pg from 'pg';
import type { OnConnect, OrmDriver } from '../../orms/common/orm-link.js';

/** What the ORMs' bindings need of pg. */
export function pgOrmDriver(Pool: new (config: pg.PoolConfig) => pg.Pool): OrmDriver {
  return {
    database: 'postgres',
    open(settings, setUp) {
      const own = settings.onConnect as OnConnect | undefined;
      const onConnect: OnConnect | undefined =
        own && setUp ? async (client) => (await own(client), setUp(client)) : (own ?? setUp);
      const pool = new Pool({ ...settings, onConnect } as pg.PoolConfig);
      return {
        pool,
        acquire: () => pool.connect(),
        release: (client, destroy) => (client as pg.PoolClient).release(destroy),
        end: async () => (pool.ending ? undefined : pool.end()),
      };
    },
    connectionOf: (object) => object,
  };
}
