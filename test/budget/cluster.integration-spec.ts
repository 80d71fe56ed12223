import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import { redisBudget } from 'nestjs-pool/redis';
import { budgetKey } from '../../lib/drivers/redis/budget-script.js';
import { RedisServer } from '../integration/redis-server.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { idOf, RedisCluster } from './redis-cluster.js';

jest.setTimeout(90_000);

describeWithServer('REDIS_URL', 'a budget of 3 on Redis Cluster', () => {
  const key = budgetKey('vendor');
  const cleanups: (() => unknown)[] = [];
  const soon = (assertion: () => unknown) => until(assertion, 30_000);
  let cluster: RedisCluster;
  let log: string;

  function poolOf(target, options = {}) {
    const budget = redisBudget(target, { name: 'vendor', maxTotal: 3, ...options });
    const factory = { create: () => ({}), destroy() {} };
    const logWriter = { write: (line) => void (log += line) };
    const config = { maxTotal: 5, maxWaitMillis: 30_000 };
    const pool = new GenericObjectPool(factory, config, { logWriter }, { budget });
    cleanups.push(() => pool.close({ timeoutMillis: 0 }));
    return pool;
  }

  /** Each holds one permit, and has heard which nodes there are. */
  async function holders(...targets) {
    const pools = targets.map((target) => poolOf(target));
    for (const pool of pools) {
      await pool.borrow();
      await pool.preparePool();
    }
    return pools;
  }

  /** The pool gets the last permit, and no more. */
  async function expectLastPermit(pool) {
    await pool.borrow();
    await expect(pool.borrow({ maxWaitMillis: 300 })).rejects.toThrow('the fleet is full');
    expect(pool.stats().budget).toMatchObject({ total: 3, reachable: true });
  }

  const dropClients = (node) => node.call('CLIENT', 'KILL', 'TYPE', 'normal');
  const everyNode = (...command: [string, ...string[]]) =>
    Promise.all(cluster.nodes.map((node) => node.call(...command)));

  beforeEach(() => {
    log = '';
    cluster = new RedisCluster(key);
    cleanups.push(() => cluster.close());
  });
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  });

  it('is shared through any node, and outlives the one that it was given', async () => {
    await cluster.start();
    const [, pool] = await holders(cluster.owner.url, cluster.second.url);
    await cluster.second.stop();
    await dropClients(cluster.owner);

    await expectLastPermit(pool);
    expect(log).toBe('');
  });

  it('outlives the node that it was given for a user who may not list the nodes', async () => {
    await cluster.start();
    await everyNode('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '+@all', '-cluster');
    const url = cluster.second.url.replace('//', '//app:secret@');
    const [pool] = await holders(url, url);
    await cluster.second.stop();
    await dropClients(cluster.owner);

    await expectLastPermit(pool);
  });

  it('starts while a node is down, if a function gives each in turn', async () => {
    await cluster.start();
    await cluster.second.stop();
    const urls = [cluster.second.url, cluster.third.url];
    let next = 0;
    const [, pool] = await holders(cluster.owner.url, () => urls[next++ % urls.length]);

    await expectLastPermit(pool);
  });

  it('follows the election of a replica, when the node that it was given had the key', async () => {
    const config = ['cluster-node-timeout 2000', 'cluster-replica-validity-factor 0'];
    await cluster.start(config);
    const replica = await cluster.addReplica(config);
    const pools = await holders(cluster.owner.url, cluster.second.url);
    const epochOn = async (node) => JSON.parse(await node.call('HGET', key, 'fleet')).epoch;
    const epoch = await epochOn(cluster.owner);
    await soon(async () => expect(await cluster.keysOn(replica)).toBe(1));
    await cluster.owner.stop();

    await soon(() => expect(pools[1]!.stats().budget!.reachable).toBe(false));
    await soon(() => expect(pools[1]!.stats().budget!.reachable).toBe(true));
    await expectLastPermit(pools[0]);
    expect(await epochOn(replica)).toBe(epoch);
  });

  it('follows a planned failover', async () => {
    await cluster.start();
    const replica = await cluster.addReplica();
    const [pool] = await holders(cluster.owner.url, replica.url);
    await replica.call('CLUSTER', 'FAILOVER');
    await soon(async () => expect(await cluster.owner.call('INFO')).toContain('role:slave'));

    await expectLastPermit(pool);
  });

  it('goes round a node that has gone silent', async () => {
    await cluster.start();
    const proxy = await TcpProxy.start(cluster.owner.url);
    cleanups.push(() => proxy.close());
    const pool = poolOf(proxy.url, { permitLifeMillis: 3000 });
    await pool.borrow();
    await pool.preparePool();
    await pool.preparePool();
    proxy.blackHole();

    await soon(() => expect(log).toContain('did not answer'));
    await pool.borrow();
    expect(pool.stats().budget).toMatchObject({ held: 2, reachable: true });
  });

  it('grants at each step of a slot migration, with no outage', async () => {
    await cluster.start();
    const { owner, second, third } = cluster;
    const [pool] = await holders(owner.url);
    await cluster.beginMigration(second);
    await pool!.borrow();
    await cluster.moveKey(second);

    const late = poolOf(third.url);
    await expectLastPermit(late);
    await late.close({ timeoutMillis: 0 });
    await cluster.endMigration(second);
    await expectLastPermit(pool);
    expect([await cluster.keysOn(owner), await cluster.keysOn(second)]).toEqual([0, 1]);
    expect(log).not.toContain('budget');
    // The pool's connection, and the one that asks.
    await soon(async () => expect(await second.call('INFO')).toContain('connected_clients:2\r'));
  });

  it('begins during a migration, on a Redis that is out of memory', async () => {
    await cluster.start();
    await cluster.beginMigration(cluster.second);
    await everyNode('CONFIG', 'SET', 'maxmemory', '1');
    const [pool] = await holders(cluster.third.url, cluster.second.url);

    await expectLastPermit(pool);
    expect(await cluster.keysOn(cluster.second)).toBe(1);
  });

  it('gives a report up when nodes send it to each other, and goes on when they agree', async () => {
    await cluster.start();
    const { owner, second, slot } = cluster;
    await owner.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', await idOf(second));
    const pool = poolOf(owner.url);
    await soon(() => expect(pool.stats().budget!.error).toContain('disagree'));

    await owner.call('CLUSTER', 'SETSLOT', slot, 'STABLE');
    await pool.borrow();
  });

  it('follows redirects with no host, from a socket path, and with the password in them', async () => {
    await cluster.start(['cluster-preferred-endpoint-type unknown-endpoint']);
    const { owner, second } = cluster;
    const password = String(owner.port);
    await everyNode('ACL', 'SETUSER', 'app', 'on', `>${password}`, '~*', '+@all');
    const [pool] = await holders(second.url.replace('//', `//app:${password}@`));

    await everyNode('CONFIG', 'SET', 'cluster-preferred-endpoint-type', 'ip');
    const [, directory] = await second.call('CONFIG', 'GET', 'dir');
    await holders(`${directory}/redis.sock`);
    await expectLastPermit(pool);
  });

  it("takes no permit from another Redis that has come by a node's address", async () => {
    await cluster.start();
    const stranger = await RedisServer.start();
    const proxy = await TcpProxy.start(cluster.owner.url);
    cleanups.push(() => Promise.all([proxy.close(), stranger.close()]));
    const announce = async (port) => {
      await cluster.owner.call('CONFIG', 'SET', 'cluster-announce-port', port);
      for (const node of cluster.nodes) {
        await soon(async () => expect(await node.call('CLUSTER', 'NODES')).toContain(`:${port}@`));
      }
    };
    await announce(proxy.port);
    const [pool] = await holders(cluster.second.url, cluster.second.url);
    await announce(cluster.owner.port);
    proxy.retarget(stranger.url);
    proxy.cut();

    await expectLastPermit(pool);
    expect(await stranger.call('DBSIZE')).toBe(0);
  });

  it('forgets the nodes when its target changes', async () => {
    await cluster.start();
    const next = await RedisServer.start();
    cleanups.push(() => next.close());
    let { url } = cluster.second;
    await holders(() => url);
    url = next.url;
    await dropClients(cluster.owner);

    await soon(async () => expect(await next.call('DBSIZE')).toBe(1));
  });
});
