import { noop } from '../../core/utils/promises.js';
import { scrubSecrets } from '../../core/utils/scrub-secrets.js';
import { isReply } from './budget-replies.js';
import { type Answer, BUDGET_SCRIPT, type Report } from './budget-script.js';
import type { ClusterNode, ListedNode, NodeAddress } from './cluster-nodes.js';
import { connect, type Connection, destroy } from './redis-connection.js';
import { socketOf } from './redis-internals.js';
import type { RedisConnectionOptions } from './redis-options.js';

interface BudgetCommand {
  budget(key: string, report: string): Promise<string>;
}

/** `MOVED` names the key's node. `ASK` holds for one command, while the key's slot migrates. */
export interface Redirect {
  to: NodeAddress;
  isAsk: boolean;
}

type SlotRange = [from: number, to: number, ...[host: string | null, port: number, id: string][]];

/** A budget's connection to one Redis server. It does not keep the process alive. */
export class BudgetConnection {
  private constructor(
    readonly node: ClusterNode,
    private readonly connection: Connection,
  ) {}

  static async open(node: ClusterNode, options: RedisConnectionOptions, signal: AbortSignal) {
    const address = node === 'target' ? {} : { host: node.host, port: node.port, path: undefined };
    const connection = await connect(
      // The detector's own sockets would keep the process alive, and a failover fails a report anyway.
      { ...options, ...address, failoverDetector: false } as RedisConnectionOptions,
      { signal, onDeath: noop },
    );
    connection.redis.defineCommand('budget', { numberOfKeys: 1, lua: BUDGET_SCRIPT });
    socketOf(connection.redis)!.unref();
    return new BudgetConnection(node, connection);
  }

  get isReady(): boolean {
    return this.connection.redis.status === 'ready';
  }

  get isInCluster(): boolean {
    return this.node !== 'target' || this.connection.isCluster;
  }

  async send(key: string, report: Report, isAsked: boolean): Promise<Answer | Redirect> {
    const { redis, secrets } = this.connection;
    try {
      if (isAsked) await redis.asking();
      const reply = await (redis as unknown as BudgetCommand).budget(key, JSON.stringify(report));
      return JSON.parse(reply) as Answer;
    } catch (error) {
      // Read before it is masked, as a password may also be part of a host's name.
      const match = isReply(error) && /^(MOVED|ASK) \d+ (.*):(\d+)$/.exec(error.message);
      if (!match) throw scrubSecrets(error, secrets);
      return { to: this.addressOf(match[2], match[3]!), isAsk: match[1] === 'ASK' };
    }
  }

  /** The cluster's primaries and replicas. None if the server will not say. */
  async listNodes(): Promise<ListedNode[]> {
    try {
      const ranges = (await this.connection.redis.call('CLUSTER', 'SLOTS')) as SlotRange[];
      return ranges
        .flatMap(([, , ...nodes]) => nodes)
        .filter(([host]) => host !== '?')
        .map(([host, port, id]) => ({ ...this.addressOf(host, port), id }));
    } catch {
      return [];
    }
  }

  close(): void {
    destroy(this.connection.redis);
  }

  /** A node leaves the host out to mean the one by which it was reached. */
  private addressOf(host: string | null | undefined, port: string | number): NodeAddress {
    return { host: host || this.connection.redis.options.host, port: Number(port) };
  }
}
