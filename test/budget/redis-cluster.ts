import { expect } from '@jest/globals';
import { RedisServer } from '../integration/redis-server.fixture.js';
import { freePort } from '../support/throwaway-server.js';
import { until } from '../support/until.js';

const CONFIG = [
  'cluster-enabled yes',
  'cluster-announce-ip 127.0.0.1',
  'cluster-require-full-coverage no',
  'repl-diskless-sync-delay 0',
  'unixsocket redis.sock',
];

export const idOf = (node: RedisServer): Promise<string> => node.call('CLUSTER', 'MYID');

/** A throwaway Redis Cluster on loopback. Of its three primaries, `owner` has the slot of `key`. */
export class RedisCluster {
  readonly nodes: RedisServer[] = [];
  owner!: RedisServer;
  second!: RedisServer;
  third!: RedisServer;
  slot = 0;
  private readonly buses = new Map<RedisServer, number>();

  constructor(private readonly key: string) {}

  async start(config: string[] = []) {
    this.owner = await this.addNode(config);
    this.second = await this.addNode(config);
    this.third = await this.addNode(config);
    this.slot = await this.owner.call('CLUSTER', 'KEYSLOT', this.key);
    await this.owner.call('CLUSTER', 'ADDSLOTSRANGE', this.slot - 1, this.slot + 1);
    await this.second.call('CLUSTER', 'ADDSLOTSRANGE', 0, this.slot - 2);
    await this.third.call('CLUSTER', 'ADDSLOTSRANGE', this.slot + 2, 16_383);
    for (const [index, node] of this.nodes.entries()) {
      await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    }
    for (const node of this.nodes) await this.introduce(node);
    await this.everyNode(async (node) => {
      expect(await node.call('CLUSTER', 'INFO')).toMatch(/state:ok.*slots_ok:16384/s);
    });
  }

  /** Gives the owner a replica that is in step with it. */
  async addReplica(config: string[] = []) {
    const replica = await this.addNode(config);
    await this.introduce(replica);
    const id = await idOf(this.owner);
    await until(() => replica.call('CLUSTER', 'REPLICATE', id), 20_000);
    await until(async () => expect(await replica.call('INFO')).toContain('link_status:up'), 20_000);
    await this.everyNode(async (node) => {
      expect(await node.call('CLUSTER', 'REPLICAS', id)).toHaveLength(1);
    });
    return replica;
  }

  async beginMigration(to: RedisServer) {
    await to.call('CLUSTER', 'SETSLOT', this.slot, 'IMPORTING', await idOf(this.owner));
    await this.owner.call('CLUSTER', 'SETSLOT', this.slot, 'MIGRATING', await idOf(to));
  }

  async moveKey(to: RedisServer) {
    expect(await this.owner.call('MIGRATE', '127.0.0.1', to.port, this.key, 0, 5000)).toBe('OK');
  }

  async endMigration(to: RedisServer) {
    const id = await idOf(to);
    for (const node of new Set([to, this.owner, ...this.nodes])) {
      await node.call('CLUSTER', 'SETSLOT', this.slot, 'NODE', id);
    }
  }

  keysOn(node: RedisServer): Promise<number> {
    return node.call('CLUSTER', 'COUNTKEYSINSLOT', this.slot);
  }

  async close() {
    await Promise.all(this.nodes.map((node) => node.close()));
  }

  private async addNode(config: string[]) {
    const bus = await freePort();
    const node = await RedisServer.start([...CONFIG, `cluster-port ${bus}`, ...config]);
    this.nodes.push(node);
    this.buses.set(node, bus);
    return node;
  }

  /** Quicker than waiting for gossip. */
  private async introduce(node: RedisServer) {
    for (const other of this.nodes.slice(0, this.nodes.indexOf(node))) {
      await node.call('CLUSTER', 'MEET', '127.0.0.1', other.port, this.buses.get(other)!);
    }
  }

  private async everyNode(assertion: (node: RedisServer) => Promise<void>) {
    for (const node of this.nodes) await until(() => assertion(node), 20_000);
  }
}
