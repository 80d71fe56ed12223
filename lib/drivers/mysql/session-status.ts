import type { Connection } from 'mysql2/promise';
import { isBusy, watchReplies, type CoreConnection } from './core-connection.js';
import { selectRow, unlessRefused } from './select-row.js';

const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;

// Both match too much rather than too little: a false match costs at most one round trip.
const SETS_MODES =
  /(?<!\bSTART\s)\bTRANSACTION\s*(?:ISOLATION|READ|\/\*|--|#)|\b(?:(?:tx|transaction)_(?:isolation|read_only)|completion_type)\s*:?=/i;
const SETS_READ_ONLY = /\b(?:SESSION|LOCAL)\s+TRANSACTION\b|_read_only\s*:?=/i;

/** Hears what the pool has to act on. */
export interface SessionListener {
  onError(errno: number, message: string, isPrepared: boolean): void;
  onDeath(cause: Error): void;
}

/** All that is known of the state of one session on the server, and the only writer of it. */
export class SessionStatus {
  /**
   * The flags of the last reply. An error has none, and it can end a transaction (a deadlock) or
   * leave one open (a procedure that fails halfway).
   */
  private flags?: number;
  private hasModes = false;
  private isSetByBorrower = false;
  private activeAt = performance.now();
  private death?: { cause: Error; wasBusy: boolean };
  /** Whether `completion_type` may have a bare COMMIT open another transaction or hang up. */
  private mayChain = true;
  private listener?: SessionListener;

  constructor(private readonly core: CoreConnection) {
    watchReplies(core, {
      onDone: (sql, flags) => this.onReply(sql, flags ?? this.flags),
      onError: (errno, message, isPrepared, sql) => {
        this.onReply(sql, undefined);
        this.listener?.onError(errno, message, isPrepared);
      },
      onDeath: (cause, wasBusy) => {
        this.death ??= { cause, wasBusy };
        this.listener?.onDeath(this.death.cause);
      },
    });
  }

  get isKnown(): boolean {
    return this.flags !== undefined && !isBusy(this.core);
  }

  get isInTransaction(): boolean {
    return ((this.flags ?? 0) & IN_TRANSACTION) !== 0;
  }

  get isAutocommitting(): boolean {
    return ((this.flags ?? 0) & AUTOCOMMIT) !== 0;
  }

  get isClean(): boolean {
    return this.isKnown && !this.isInTransaction && this.isAutocommitting && !this.hasModes;
  }

  /** Whether a borrower has changed the session's default access mode. */
  get hasOwnAccessMode(): boolean {
    return this.isSetByBorrower;
  }

  get lastActiveAt(): number {
    return this.activeAt;
  }

  get causeOfDeath(): Error | undefined {
    return this.death?.cause;
  }

  /** Whether the server may be running a command, even if the socket has died. */
  get mayBeRunning(): boolean {
    return isBusy(this.core) || this.death?.wasBusy === true;
  }

  reportTo(listener: SessionListener): void {
    this.listener = listener;
  }

  /** Proxies such as Vitess may not parse the long form, so it is sent only where it is needed. */
  endStatement(verb: 'COMMIT' | 'ROLLBACK'): string {
    return this.mayChain ? `${verb} AND NO CHAIN NO RELEASE` : verb;
  }

  async readCompletionType(connection: Connection): Promise<void> {
    const row = await selectRow(connection, 'SELECT @@completion_type').catch(unlessRefused);
    this.mayChain = row?.[0] === 'CHAIN' || row?.[0] === 'RELEASE';
  }

  /** Also drops a `SET TRANSACTION`, which would apply to the next borrower's transaction. */
  async rollBack(connection: Connection): Promise<void> {
    await connection.query(this.endStatement('ROLLBACK'));
    this.hasModes = false;
    if (!this.isInTransaction || this.mayChain) return;
    // A procedure has changed the setting.
    this.mayChain = true;
    await this.rollBack(connection);
  }

  /** Without autocommit, a write outside a transaction would be rolled back on return. */
  async restoreAutocommit(connection: Connection): Promise<void> {
    if (!this.isAutocommitting) await connection.query('SET autocommit = 1');
  }

  private onReply(sql: string | undefined, flags: number | undefined): void {
    this.activeAt = performance.now();
    this.flags = flags;
    if (sql && SETS_MODES.test(sql)) {
      this.hasModes = true;
      this.mayChain ||= /completion_type/i.test(sql);
      this.isSetByBorrower ||= SETS_READ_ONLY.test(sql);
    }
    // A transaction has used them up.
    if (this.isInTransaction) this.hasModes = false;
  }
}
