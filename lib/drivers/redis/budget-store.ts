import { noop } from '../../core/utils/promises.js';
import { abortable } from '../../core/utils/abortable.js';
import { scrubSecrets } from '../../core/utils/scrub-secrets.js';
import type { BudgetSettings } from './budget-options.js';
import { type Answer, BUDGET_SCRIPT, budgetKey, type Report } from './budget-script.js';
import { connect, type Connection, destroy } from './redis-connection.js';
import { socketOf } from './redis-internals.js';
import type { RedisConnectionOptions } from './redis-options.js';

interface BudgetCommand {
  budget(key: string, report: string): Promise<string>;
}

const MAX_TIMEOUT_MILLIS = 5000;

/** One member's connection to Redis. It is opened when needed, and dropped after any failure. */
export class BudgetStore {
  private connection?: Connection;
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
    try {
      return await this.run(report, controller.signal).catch((error: unknown) => {
        const node = movedTo(error);
        if (!node) throw error;
        return this.run(report, controller.signal, node);
      });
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
    if (this.connection) destroy(this.connection.redis);
    this.connection = undefined;
  }

  private async run(report: Report, signal: AbortSignal, node?: object): Promise<Answer> {
    if (this.connection?.redis.status !== 'ready') {
      this.disconnect();
      this.connection = await this.open(signal, node);
    }
    const { redis, secrets } = this.connection;
    try {
      const key = budgetKey(this.settings.name);
      const reply = (redis as unknown as BudgetCommand).budget(key, JSON.stringify(report));
      return JSON.parse(await abortable(signal, reply, noop)) as Answer;
    } catch (error) {
      this.disconnect();
      throw scrubSecrets(error, secrets);
    }
  }

  private async open(signal: AbortSignal, node?: object): Promise<Connection> {
    const options = await abortable(signal, this.connectionOptions(), noop);
    const connection = await connect(
      // The detector's own sockets would keep the process alive, and a failover fails a report anyway.
      { ...options, ...node, failoverDetector: false },
      { signal, onDeath: noop },
    );
    connection.redis.defineCommand('budget', { numberOfKeys: 1, lua: BUDGET_SCRIPT });
    socketOf(connection.redis)!.unref();
    return connection;
  }
}

/** In Redis Cluster, a node that does not have the key says which one does. */
function movedTo(error: unknown): { host?: string; port: number } | undefined {
  const [, host, port] = /^MOVED \d+ (.*):(\d+)$/.exec((error as Error)?.message) ?? [];
  return port ? { ...(host && { host }), port: Number(port) } : undefined;
}
