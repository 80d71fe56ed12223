import { randomInt } from 'node:crypto';
import { Redis } from 'ioredis';
import pg from 'pg';
import { dropKeys, dropSchemas, newNamespace } from '../sample/namespace.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { COUNTERS } from './traffic.js';

/** The real servers: a proxy for each pool, and direct connections that see and kill the app's own. */
export class Backends {
  readonly namespace = newNamespace();
  killed = 0;
  proxies!: Record<'db' | 'tenants' | 'redis', TcpProxy>;
  private readonly db: pg.Client;
  private readonly redis: Redis;

  constructor(
    private readonly databaseUrl: string,
    private readonly redisUrl: string,
  ) {
    this.db = new pg.Client(databaseUrl);
    this.redis = new Redis(redisUrl, { lazyConnect: true });
  }

  async open() {
    await Promise.all([this.db.connect(), this.redis.connect()]);
    this.proxies = {
      db: await TcpProxy.start(withPort(this.databaseUrl, 5432)),
      tenants: await TcpProxy.start(withPort(this.databaseUrl, 5432)),
      redis: await TcpProxy.start(withPort(this.redisUrl, 6379)),
    };
  }

  /** The sample's settings. Its connections carry the namespace, so that no others are killed. */
  get env() {
    const named = ({ url }: TcpProxy, parameter: string) => {
      const result = new URL(url);
      result.searchParams.set(parameter, this.namespace);
      return result.href;
    };
    return {
      SAMPLE_NAMESPACE: this.namespace,
      DATABASE_URL: named(this.proxies.db, 'application_name'),
      TENANTS_DATABASE_URL: named(this.proxies.tenants, 'application_name'),
      REDIS_URL: named(this.proxies.redis, 'connectionName'),
    };
  }

  async sessions() {
    const own = 'SELECT pid FROM pg_stat_activity WHERE application_name = $1';
    const { rows } = await this.db.query(own, [this.namespace]);
    const clients = String(await this.redis.client('LIST'));
    const ownClient = new RegExp(`^id=(\\d+) .* name=${this.namespace} `, 'gm');
    return {
      postgres: rows.map(({ pid }) => pid),
      redis: [...clients.matchAll(ownClient)].map(([, id]) => id!),
    };
  }

  /** Kills one of the app's sessions on each server, idle or not. */
  async killSome() {
    const { postgres, redis } = await this.sessions();
    if (postgres.length > 0) {
      const { rows } = await this.db.query(
        'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = $1 AND application_name = $2',
        [anyOf(postgres), this.namespace],
      );
      this.killed += rows.length;
    }
    if (redis.length > 0)
      this.killed += Number(await this.redis.client('KILL', 'ID', anyOf(redis)));
  }

  async stored() {
    const { namespace } = this;
    const { rows } = await this.db.query(`SELECT
      (SELECT sum(balance) FROM ${namespace}.accounts)::integer AS "totalBalance",
      (SELECT balance FROM ${namespace}.accounts WHERE id = 1) AS "shopBalance",
      (SELECT count(*) FROM ${namespace}.orders)::integer AS orders`);
    const keys = Array.from({ length: COUNTERS }, (_, name) => `${namespace}:counter:${name}`);
    return {
      ...(rows[0] as Record<'totalBalance' | 'shopBalance' | 'orders', number>),
      increments: (await this.redis.mget(keys)).reduce((sum, value) => sum + Number(value), 0),
      uncommitted: await this.redis.get(`${namespace}:uncommitted`),
    };
  }

  async close() {
    this.redis.disconnect();
    await Promise.all([
      this.db.end(),
      ...Object.values(this.proxies ?? {}).map((proxy) => proxy.close()),
    ]);
    await dropSchemas(this.databaseUrl, this.namespace);
    await dropKeys(this.redisUrl, this.namespace);
  }
}

const anyOf = <T>(values: T[]) => values[randomInt(values.length)]!;

function withPort(text: string, standardPort: number) {
  const url = new URL(text);
  url.port ||= String(standardPort);
  return url.href;
}
