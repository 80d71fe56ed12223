import { unwrap } from '../../core/handle/lease-handle.js';
import type { Queryable, SqlDialect } from './sql-dialect.interface.js';

/** Each connection's open levels, outermost first. */
const stacks = new WeakMap<object, TransactionLevel<Queryable>[]>();

/** Drops what a borrower left open, so that the next one starts at the outermost level. */
export function forgetLevels(connection: object): void {
  stacks.delete(connection);
}

/** One level of transaction on a connection: the real one, or a savepoint inside it. */
export class TransactionLevel<T extends Queryable> {
  private readonly stack: TransactionLevel<Queryable>[];
  private savepoint?: string;
  /** True from the answer to the opening statement until the closing one is asked for. */
  private running = false;
  private readonly ended: Promise<void>;
  private markEnded!: () => void;

  /**
   * A level that is still opening, or already closing, is running none of its owner's code. So a
   * caller who finds one is beside it, not inside it, and has to wait for what this returns.
   */
  static sibling(db: Queryable): Promise<void> | undefined {
    return stacks.get(unwrap(db))?.at(-1)?.blocker;
  }

  constructor(
    private readonly db: T,
    private readonly dialect: SqlDialect<T>,
  ) {
    const connection = unwrap(db);
    this.stack = stacks.get(connection) ?? [];
    stacks.set(connection, this.stack);
    this.stack.push(this);
    this.ended = new Promise((resolve) => (this.markEnded = resolve));
  }

  get blocker(): Promise<void> | undefined {
    return this.running ? undefined : this.ended;
  }

  /** `modes` is what may follow `START TRANSACTION`, such as an isolation level. */
  async begin(modes = ''): Promise<void> {
    try {
      if (this.stack.length > 1) await this.assertStillOpen();
      if (this.stack.length > 1 || (await this.dialect.inTransaction(this.db))) {
        await this.beginSavepoint(modes);
      } else {
        await this.db.query(`START TRANSACTION ${modes}`.trim());
      }
      this.running = true;
    } catch (error) {
      this.leave();
      throw error;
    }
  }

  async commit(): Promise<void> {
    this.running = false;
    try {
      if (this.overlapped) throw new Error(OVERLAPPED);
      await this.assertStillOpen();
      await (this.savepoint ? this.release() : this.dialect.commit(this.db));
    } catch (error) {
      await this.undo();
      throw error;
    } finally {
      this.leave();
    }
  }

  /** Never rejects, so that it cannot hide the error that led to it. */
  async rollback(): Promise<void> {
    this.running = false;
    await this.undo();
    this.leave();
  }

  private get overlapped(): boolean {
    return this.stack.at(-1) !== this;
  }

  private async beginSavepoint(modes: string): Promise<void> {
    const name = `nestjs_pool_${this.stack.length}`;
    await this.db.query(`SAVEPOINT ${name}`);
    this.savepoint = name;
    if (!modes) return;
    try {
      // The server refuses what the outer transaction cannot give, such as stricter isolation.
      await this.db.query(`SET TRANSACTION ${modes}`);
    } catch (error) {
      await this.undo();
      throw error;
    }
  }

  private async assertStillOpen(): Promise<void> {
    if (!(await this.dialect.inTransaction(this.db))) throw new Error(ENDED_EARLY);
  }

  private release(): Promise<unknown> {
    return this.db.query(`RELEASE SAVEPOINT ${this.savepoint}`);
  }

  /**
   * If this level cannot be undone alone, the connection is closed. Otherwise code that believes
   * it is inside a transaction would go on, with each of its statements committed on its own.
   */
  private async undo(): Promise<void> {
    try {
      if (this.overlapped) {
        this.close();
      } else if (this.savepoint) {
        await this.db.query(`ROLLBACK TO SAVEPOINT ${this.savepoint}`);
        await this.release();
      } else {
        await this.dialect.rollback(this.db);
      }
    } catch {
      this.close();
    }
  }

  private close(): void {
    // It fails only if the lease has ended, and then the pool has dealt with the connection.
    new Promise((resolve) => resolve(this.dialect.close(this.db))).catch(() => {});
  }

  private leave(): void {
    this.stack.splice(this.stack.indexOf(this), 1);
    this.markEnded();
  }
}

const OVERLAPPED =
  'Two transactions overlapped on one connection, so both were rolled back. ' +
  'Await the inner one, or make them take turns with transaction() or @UsePooled({ exclusive: true }).';

const ENDED_EARLY =
  'The transaction ended before its work did, so the work was not atomic. The causes are a COMMIT ' +
  'or ROLLBACK sent inside it and, on MySQL, a deadlock error that was caught or a statement that ' +
  'commits implicitly.';
