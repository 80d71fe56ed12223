import type { RedisConnectionOptions } from './redis-options.js';

export interface NodeAddress {
  host: string | undefined;
  port: number;
}

export interface ListedNode extends NodeAddress {
  id: string;
}

/** `target` is the address that the user gave. It may be a name that leads to any node. */
export type ClusterNode = NodeAddress | 'target';

const nameOf = (node: ClusterNode) => (node === 'target' ? node : `${node.host}:${node.port}`);

/** The ways into a Redis Cluster, in the order to try them. Any other Redis has only its target. */
export class ClusterNodes {
  private order: ClusterNode[] = ['target'];
  private ids = new Set<string>();
  private target?: string;

  get first(): ClusterNode {
    return this.order[0]!;
  }

  get count(): number {
    return this.order.length;
  }

  /** A target that has changed may be another cluster. */
  setTarget({ host, port, path }: RedisConnectionOptions): void {
    const target = JSON.stringify([host, port, path]);
    if (target !== this.target) this.forget();
    this.target = target;
  }

  putFirst(node: ClusterNode): void {
    this.order = [node, ...this.without(node)];
  }

  putLast(node: ClusterNode): void {
    this.order = [...this.without(node), node];
  }

  /** Takes the cluster's own list. The first node has just answered, so it keeps its place. */
  learn(listed: ListedNode[]): void {
    const nodes: ClusterNode[] = [this.first, ...listed, 'target'];
    this.order = [...new Map(nodes.map((node) => [nameOf(node), node])).values()];
    this.ids = new Set(listed.map(({ id }) => id));
  }

  forget(): void {
    this.order = ['target'];
    this.ids.clear();
  }

  /** A node's address may have passed to another Redis, which would grant a second cap. */
  async isStranger(list: () => Promise<ListedNode[]>): Promise<boolean> {
    return this.ids.size > 0 && !(await list()).some(({ id }) => this.ids.has(id));
  }

  private without(node: ClusterNode): ClusterNode[] {
    return this.order.filter((other) => nameOf(other) !== nameOf(node));
  }
}
