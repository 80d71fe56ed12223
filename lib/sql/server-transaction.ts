import { startTimer } from '../core/utils/detached.js';
import type { StatementQueue } from './statement-queue.js';
import type { IsolationLevel, TransactionModes } from './transaction-modes.interface.js';

/** After this, closing the connection is the quicker way to roll back. */
const ROLLBACK_MILLIS = 30_000;

export interface ServerDefinition extends TransactionModes {
  /** The caller's own `BEGIN`, and the modes in it. */
  readonly text?: string | undefined;
  readonly operand?: string | undefined;
  /**
   * What to make of a transaction that the server already has: take a savepoint in it, or take it
   * for this one and begin none. By default the server is not asked.
   */
  readonly ifOpen?: 'nest' | 'adopt' | undefined;
}

/** What the server has of one level, and the statements that change it. Call it in the level's turn. */
export class ServerTransaction {
  /** `deferred` awaits the first statement, and `ended` was committed by its own SQL. */
  private phase: 'none' | 'deferred' | 'begun' | 'ended' = 'none';
  private readonly depth: number;
  private isNested: boolean;
  private knownModes: TransactionModes;

  constructor(
    private readonly queue: StatementQueue,
    parent: ServerTransaction | undefined,
    private readonly definition: ServerDefinition,
  ) {
    this.depth = parent ? parent.depth + 1 : 1;
    this.isNested = parent !== undefined;
    this.knownModes = definition;
  }

  get isBegun(): boolean {
    return this.phase === 'begun';
  }

  get isSavepoint(): boolean {
    return this.isNested;
  }

  get modes(): TransactionModes {
    return this.knownModes;
  }

  /** Notes a `SET TRANSACTION`. After one that failed, the isolation level must be asked for again. */
  setModes(set: TransactionModes | undefined): void {
    const { isolation, readOnly } = this.knownModes;
    this.knownModes = {
      isolation: set && (set.isolation ?? isolation),
      readOnly: set?.readOnly ?? readOnly,
    };
  }

  async readIsolation(): Promise<IsolationLevel> {
    const { row } = await this.queue.execute(this.queue.connection.isolationQuery, []);
    const isolation = String(row!.at(-1)).toLowerCase().replace('-', ' ') as IsolationLevel;
    this.setModes({ isolation });
    return isolation;
  }

  /** Leaves the `BEGIN` for the first statement, if the driver can send both together. */
  defer(): boolean {
    if (this.queue.connection.defersBegin) this.phase = 'deferred';
    return this.phase === 'deferred';
  }

  /** Gives the `BEGIN` that is still to be sent, once. */
  takeDeferredBegin(): string | undefined {
    if (this.phase !== 'deferred') return undefined;
    this.phase = 'begun';
    return this.queue.connection.beginStatements(this.definition)[0];
  }

  async begin(): Promise<void> {
    const { queue, definition } = this;
    const { text, operand, ifOpen } = definition;
    const isOpen = this.isNested || (!!ifOpen && (await queue.connection.inTransaction()));
    if (ifOpen === 'adopt') {
      if (!isOpen) throw new Error('The text that was to begin this transaction failed first.');
      this.phase = 'begun';
    } else if (isOpen) {
      this.isNested = true;
      await queue.execute(this.savepoint);
      this.phase = 'begun';
      // The server refuses what the outer transaction cannot give, such as stricter isolation.
      if (operand) await queue.execute(`SET TRANSACTION ${operand}`);
    } else {
      this.phase = 'begun';
      for (const each of text ? [text] : queue.connection.beginStatements(definition))
        await queue.execute(each);
    }
  }

  markEnded(): void {
    this.phase = 'ended';
  }

  /** Resolves to `false` if the server rolled back instead. */
  async commit(): Promise<boolean> {
    const { queue } = this;
    if (!this.wasSent) return true;
    const text = this.isNested
      ? `RELEASE ${this.savepoint}`
      : queue.connection.endStatement('COMMIT');
    const { command } = await queue.execute(text);
    this.phase = 'none';
    return command !== 'ROLLBACK';
  }

  async rollback(): Promise<void> {
    const { queue } = this;
    if (!this.wasSent) return;
    if (this.isNested) {
      await queue.execute(`ROLLBACK TO ${this.savepoint}`);
      await queue.execute(`RELEASE ${this.savepoint}`);
      return;
    }
    const timer = startTimer(() => queue.close(), ROLLBACK_MILLIS, true);
    await queue
      .execute(queue.connection.endStatement('ROLLBACK'))
      .finally(() => clearTimeout(timer));
  }

  /** One that has ended is still sent its end, since its SQL may have begun another. */
  private get wasSent(): boolean {
    return this.phase === 'begun' || this.phase === 'ended';
  }

  private get savepoint(): string {
    return `SAVEPOINT nestjs_pool_${this.depth}`;
  }
}
