import { currentContext, innermostLease } from '../../context/async-context.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolConfigError } from '../../core/index.js';
import { cancelRunningOn, DataSource } from '../../sql/data-source.js';
import { CONNECTION } from '../../sql/drop-in/as-client.js';
import type { DropInOptions } from '../../sql/drop-in/drop-in-options.js';
import type { TransactionModes } from '../../sql/transaction-modes.interface.js';
import { OuterTransaction } from './outer-transaction.js';
import type { Settings } from './settings-check.js';

/** The property in which a drop-in pool or driver has its link. */
const ORM_LINK = Symbol('nestjs-pool:orm-link');

export type OnConnect = (connection: object) => Promise<void>;

/** A drop-in pool, with the calls that differ between the drivers. */
export interface Connections {
  /** The driver's own kind of pool. */
  readonly pool: object;
  acquire(): Promise<object>;
  release(client: object, destroy?: boolean): void;
  end(): Promise<void>;
}

/** What the ORMs' bindings need of a driver. */
export interface OrmDriver {
  readonly database: 'postgres' | 'mysql';
  /** Makes another drop-in on the same pool, for an ORM that would have connected with `settings`. */
  open(settings: Settings, onConnect?: OnConnect): Connections;
  /** The driver's connection behind this pooled object. */
  connectionOf(object: object): object;
}

const ISOLATION_LEVELS = ['read uncommitted', 'read committed', 'repeatable read', 'serializable'];

const claims = new WeakMap<AnyPool, Map<string, string>>();

/** What an ORM's binding can ask of the pool behind a drop-in. */
export class OrmLink {
  constructor(
    readonly pool: AnyPool,
    private readonly options: DropInOptions,
    readonly driver: OrmDriver,
  ) {}

  static of(dropIn: unknown): OrmLink | undefined {
    return (dropIn as { [ORM_LINK]?: OrmLink } | undefined)?.[ORM_LINK];
  }

  /** `fault` says what to do, as an ORM with no drop-in would go round the pool. */
  static require(dropIn: unknown, fault: string): OrmLink {
    const link = OrmLink.of(dropIn);
    if (!link) throw new PoolConfigError(undefined, [fault]);
    return link;
  }

  /** Marks `dropIn` as this link's, and returns it. */
  attachTo<DropIn extends object>(dropIn: DropIn): DropIn {
    return Object.defineProperty(dropIn, ORM_LINK, { value: this });
  }

  /** The transaction that the running code's statements would join. */
  transaction(): OuterTransaction | undefined {
    const { pool } = this;
    const { transactions } = DataSource.of(pool);
    const transaction = transactions.current(currentContext(), { pool, key: this.key() });
    return transaction && new OuterTransaction(pool, transaction);
  }

  /** Gives the pool's transactions this isolation level, unless they name their own. */
  setDefaultIsolation(level: string): void {
    const isolation = level.toLowerCase();
    if (!ISOLATION_LEVELS.includes(isolation)) {
      throw new PoolConfigError(this.pool.name, [
        `the ORM's isolationLevel must be one of: ${ISOLATION_LEVELS.join(', ')}`,
      ]);
    }
    this.claim('isolationLevel', isolation);
    const { transactions } = DataSource.of(this.pool);
    transactions.setDefaultIsolation(isolation as TransactionModes['isolation']);
  }

  /** Tells the running code's key and session settings from all others. A plain pool has none. */
  tenant(): string | undefined {
    const parts = [this.key(), this.pool.internals.factory.session?.wanted()];
    return parts.some((part) => part !== undefined) ? JSON.stringify(parts) : undefined;
  }

  /** Throws if another ORM has set the pool's connections up otherwise, as the later would win. */
  claim(setting: string, value: string): void {
    const claimed = claims.get(this.pool) ?? new Map<string, string>();
    if ((claimed.get(setting) ?? value) !== value) {
      throw new PoolConfigError(this.pool.name, [
        `two ORMs on it have different values for ${setting}. Give each a pool of its own`,
      ]);
    }
    claims.set(this.pool, claimed.set(setting, value));
  }

  /** Opens a drop-in whose connections have each been through `setUp`, as on the ORM's own pool. */
  open(settings: Settings, setUp: OnConnect): Connections {
    const isSetUp = Symbol('isSetUp');
    const connections = this.driver.open(settings, async (connection) => {
      await setUp(connection);
      Object.assign(connection, { [isSetUp]: true });
    });

    return {
      ...connections,
      async acquire() {
        const client = await connections.acquire();
        try {
          // It was lent before the hook was added. A rollback may undo this, so it does not count.
          if (!(isSetUp in client)) await setUp(client);
          return client;
        } catch (error) {
          connections.release(client);
          throw error;
        }
      },
    };
  }

  /** Stops what a client from `open()` is running, with no need of a free connection. */
  async cancel(client: object): Promise<void> {
    const { pool, driver } = this;
    const connection: unknown = Reflect.get(client, CONNECTION);
    const lease = DataSource.of(pool)
      .lenders.flatMap(({ internals }) => internals.leases())
      .find(({ object }) => driver.connectionOf(object) === connection);
    if (lease) cancelRunningOn(lease.object, () => new Error('The ORM cancelled this statement.'));
  }

  private key(): string | undefined {
    const { pool } = this;
    const { key = innermostLease(currentContext(), pool)?.key } = this.options;
    if (!pool.internals.isKeyed) return undefined;
    return pool.checkKey(typeof key === 'function' ? key() : key);
  }
}
