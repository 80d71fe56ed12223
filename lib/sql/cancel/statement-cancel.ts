import type { Cancellation } from '../../context/cancellation.js';
import type { SharedLease } from '../../context/shared-lease.js';
import { noop } from '../../core/utils/promises.js';
import { isEnd } from '../parse-controls.js';
import type { SqlConnection } from '../sql-connection.js';
import type { Statement } from '../statement.js';

/** Makes the error of a cancelled statement. It is given the masked text of one that was running. */
export type MakeCancelled = (statement?: string) => unknown;

/** What cancelling needs of a statement queue. */
export interface CancellingQueue {
  readonly connection: SqlConnection;
  readonly shared: SharedLease | undefined;
  close(): void;
}

const CLEANS_UP =
  /advisory_unlock|release_(?:all_)?lock|^\s*(?:unlock|reset|discard|set(?!\s+(?:local|transaction)))\b/i;
const WRITES = /\b(?:insert|delete|merge|(?<!\b(?:for|key) )update)\b/i;

/** A `finally` that is refused would leave its lock or its setting to the connection's next holder. */
export function discardIfCleanUp(text: string | undefined, shared: SharedLease | undefined): void {
  if (text && CLEANS_UP.test(text.slice(0, 200))) shared?.destroyOnReturn();
}

/** Cancels one statement, wherever it has got to. Only a statement that can be cancelled has one. */
export class StatementCancel {
  private makeError: MakeCancelled | undefined = undefined;
  private link: { leave(): void } | undefined = undefined;
  private withdraw: ((error: unknown) => void) | undefined = undefined;
  private onEnded: () => void = noop;
  private stopping: Promise<void> | undefined = undefined;

  constructor(
    private readonly queue: CancellingQueue,
    private readonly statement: Statement,
    private stage: 'unsent' | 'sent' | 'ended' = 'unsent',
  ) {}

  /** Gives nothing outside a cancellable call, and for a statement that ends or undoes work. */
  static for(queue: CancellingQueue, statement: Statement): StatementCancel | undefined {
    const cancellation = statement.context.cancellation?.current;
    if (!cancellation) return undefined;
    if (statement.controls?.every((each) => isEnd(each) || each.kind === 'rollbackTo'))
      return undefined;
    return new StatementCancel(queue, statement).follow(cancellation);
  }

  get isCancelled(): boolean {
    return this.makeError !== undefined;
  }

  /** The error to refuse a cancelled statement with, in place of sending it. */
  refusal(): unknown {
    discardIfCleanUp(this.statement.text, this.queue.shared);
    return this.makeError!();
  }

  onQueued(withdraw: (error: unknown) => void): void {
    this.withdraw = withdraw;
  }

  /** It has left the queue, but may still have to wait for a `BEGIN`. */
  onStarted(): void {
    this.withdraw = undefined;
  }

  onSent(): void {
    this.stage = 'sent';
  }

  /** Gives what the connection must wait for before it sends anything else. Never rejects. */
  end(): Promise<void> | undefined {
    if (this.stage === 'ended') return undefined;
    this.stage = 'ended';
    this.link?.leave();
    this.onEnded();
    return this.stopping;
  }

  /** Returns `false` if it has ended, or may be committing. */
  cancel(makeError: MakeCancelled): boolean {
    if (this.makeError) return true;
    const commits = this.statement.controls?.some(({ kind }) => kind === 'commit');
    if (this.stage === 'ended' || (this.stage === 'sent' && commits)) return false;
    this.makeError = makeError;
    if (this.stage === 'sent') this.stopping = this.stop(makeError);
    else this.withdraw?.(this.refusal());
    return true;
  }

  private follow(cancellation: Cancellation): this {
    const makeError: MakeCancelled = (text) => cancellation.errorFor(this.queue.shared?.pool, text);
    if (cancellation.isCancelled) this.makeError = makeError;
    else this.link = cancellation.onCancel(() => this.cancel(makeError));
    return this;
  }

  private stop(makeError: MakeCancelled): Promise<void> {
    const { statement, queue } = this;
    const { connection } = queue;
    const cancelled = makeError(connection.runningStatement);
    statement.replaceErrors((error) => (connection.isInterruption(error) ? cancelled : error));
    // Closing a cursor would commit what it has written, so only the server may stop that one.
    const mayAbort = statement.mayStream && !WRITES.test(statement.text ?? '');
    const needsServer = () => !mayAbort || statement.stopReading(connection, cancelled);
    const ended = new Promise<void>((resolve) => (this.onEnded = resolve));
    return connection.stop(ended, needsServer).catch(() => queue.close());
  }
}
