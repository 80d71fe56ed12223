import { createHash } from 'node:crypto';
import type { OrmLink } from '../common/orm-link.js';
import type { CacheEntry, QueryResultCache } from './typeorm.interface.js';

/** TypeORM finds a cached result by its id, or its text and values, which are the same for all tenants. */
export function keepTenantsApart(cache: QueryResultCache, link: OrmLink): void {
  function ofTenant(name: string): string {
    const tenant = link.tenant();
    if (tenant === undefined) return name;
    return `${name} -- ${createHash('sha256').update(tenant).digest('hex').slice(0, 32)}`;
  }
  const own = ({ identifier, query, ...rest }: CacheEntry): CacheEntry => ({
    ...rest,
    identifier: identifier && ofTenant(identifier),
    query: query && ofTenant(query),
  });

  const get = cache.getFromCache.bind(cache);
  const store = cache.storeInCache.bind(cache);
  const remove = cache.remove.bind(cache);
  cache.getFromCache = (entry, ...rest) => get(own(entry), ...rest);
  cache.storeInCache = (entry, ...rest) => store(own(entry), ...rest);
  cache.remove = (identifiers, ...rest) => remove(identifiers.map(ofTenant), ...rest);
}
