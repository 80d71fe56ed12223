import { noop } from '../../core/utils/promises.js';
import { abortable } from '../../core/utils/abortable.js';
import { BudgetConnection, type Redirect } from './budget-connection.js';
import type { BudgetSettings } from './budget-options.js';
import { isNodeFault } from './budget-replies.js';
import { type Answer, budgetKey, type Report } from './budget-script.js';
import { type ClusterNode, ClusterNodes } from './cluster-nodes.js';
import type { RedisConnectionOptions } from './redis-options.js';

const MAX_TIMEOUT_MILLIS = 5000;
/** How many nodes one report starts from. The next goes on with the others. */
const MAX_TRIES = 3;
const MAX_REDIRECTS = 4;
/** Nodes come and go while a connection lasts. */
const LIST_NODES_MILLIS = 60_000;

/** A report on its way. */
interface Delivery {
  report: Report;
  signal: AbortSignal;
  options(this: void): Promise<RedisConnectionOptions>;
}

/**
 * Takes one member's reports to the server that has the budget's key. Its connection is opened when
 * needed, and dropped after any failure.
 */
export class BudgetStore {
  private readonly nodes = new ClusterNodes();
  private connection?: BudgetConnection;
  private listNodesAt = 0;
  private sending?: AbortController;
  private isClosed = false;

  constructor(
    private readonly settings: BudgetSettings,
    private readonly connectionOptions: () => Promise<RedisConnectionOptions>,
  ) {}

  /** One report at a time. Its time limit is all that keeps the process alive. */
  async send(report: Report): Promise<Answer> {
    if (this.isClosed) throw new Error('The budget has closed.');
    const limit = Math.ceil(Math.min(this.settings.permitLifeMillis / 3, MAX_TIMEOUT_MILLIS));
    const controller = (this.sending = new AbortController());
    const timer = setTimeout(
      () => controller.abort(new Error(`Redis did not answer in ${limit} ms.`)),
      limit,
    );
    const { signal } = controller;
    let given: Promise<RedisConnectionOptions> | undefined;
    const options = () => (given ??= abortable(signal, this.connectionOptions(), noop));
    try {
      return await this.deliver({ report, signal, options });
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.isClosed = true;
    this.sending?.abort();
    this.disconnect();
  }

  private disconnect(): void {
    this.connection?.close();
    this.connection = undefined;
    this.listNodesAt = 0;
  }

  /** Sending a report again is safe, as the script refuses one that it has seen. */
  private async deliver(delivery: Delivery): Promise<Answer> {
    const { nodes } = this;
    for (let tries = 1; ; tries++) {
      if (!this.connection?.isReady) {
        this.disconnect();
        nodes.setTarget(await delivery.options());
      }
      const node = nodes.first;
      try {
        if (!this.connection) await this.enter(node, delivery);
        const answer = await this.follow(delivery);
        this.remember(this.connection!);
        return answer;
      } catch (error) {
        this.disconnect();
        nodes.putLast(node);
        const isLast = delivery.signal.aborted || tries >= Math.min(nodes.count, MAX_TRIES);
        if (isLast || !isNodeFault(error)) throw error;
      }
    }
  }

  private async enter(node: ClusterNode, { signal, options }: Delivery): Promise<void> {
    const connection = await BudgetConnection.open(node, await options(), signal);
    this.connection = connection;
    const list = () => abortable(signal, connection.listNodes(), noop);
    if (node !== 'target' && (await this.nodes.isStranger(list))) {
      throw new Error(`${node.host}:${node.port} is no longer a node of the Redis Cluster.`);
    }
  }

  private async follow({ report, signal, options }: Delivery): Promise<Answer> {
    const key = budgetKey(this.settings.name);
    const send = (connection: BudgetConnection, isAsked: boolean) =>
      abortable(signal, connection.send(key, report, isAsked), noop);

    let reply: Answer | Redirect = await send(this.connection!, false);
    for (let redirects = 0; 'to' in reply; redirects++) {
      if (redirects === MAX_REDIRECTS) {
        throw new Error("The nodes of the Redis Cluster disagree on which has the budget's key.");
      }
      const next = await BudgetConnection.open(reply.to, await options(), signal);
      if (reply.isAsk) {
        // The next report starts from the slot's owner again, as the migration may be undone.
        reply = await send(next, true).finally(() => next.close());
      } else {
        this.disconnect();
        this.connection = next;
        reply = await send(next, false);
      }
    }
    return reply;
  }

  /** Only a node that has served a report is believed: one that was reset knows no others. */
  private remember(connection: BudgetConnection): void {
    if (!connection.isInCluster) return this.nodes.forget();
    if (performance.now() < this.listNodesAt) return;
    this.listNodesAt = performance.now() + LIST_NODES_MILLIS;
    this.nodes.putFirst(connection.node);
    void connection.listNodes().then((listed) => listed.length > 0 && this.nodes.learn(listed));
  }
}
