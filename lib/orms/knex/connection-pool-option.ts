import Module from 'node:module';
import { OrmLink } from '../common/orm-link.js';
import { type KnexClient, replacePool } from './replace-pool.js';

interface Dialect {
  prototype: { wrapNativePool?(this: KnexClient, pool: unknown): unknown };
}

const DIALECT_FILE = /[\\/]knex[\\/]lib[\\/]dialects[\\/](postgres|mysql)[\\/]index\.js$/;

const patched = new WeakSet<object>();

/**
 * Makes Knex 3.3's `connectionPool: dropIn` do what `bindKnex()` does. Left alone, Knex drops its other
 * settings, and cancels a query on the driver's default server. It never shows the pool its client, so
 * the method that wraps the pool is patched, just before the call: Knex first looks for `acquire`.
 */
export function serveAsConnectionPool(dropIn: object): void {
  Object.defineProperty(dropIn, 'acquire', { get: patchLoadedDialects, configurable: true });
}

function patchLoadedDialects(): undefined {
  // It is require.cache, which a bundler would rewrite.
  const { _cache: modules } = Module as unknown as { _cache: NodeJS.Dict<Module> };
  for (const [file, loaded] of Object.entries(modules)) {
    if (!DIALECT_FILE.test(file)) continue;
    const { prototype } = loaded!.exports as Dialect;
    // oxlint-disable-next-line typescript/unbound-method -- it is called on each client
    const wrap = prototype.wrapNativePool;
    if (!wrap || patched.has(prototype)) continue;
    patched.add(prototype);
    prototype.wrapNativePool = function (pool) {
      const link = OrmLink.of(pool);
      if (!link) return wrap.call(this, pool);
      replacePool(this, link);
      return this.pool;
    };
  }
}
