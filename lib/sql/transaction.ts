import type { AsyncContext } from '../context/async-context.js';
import { type Caller, describeCaller, type PoolKey, waitLimitOf } from '../context/caller.js';
import { startTimer } from '../core/utils/detached.js';
import { DONE, noop } from '../core/utils/promises.js';
import { LocalSettings } from './local-settings.js';
import { Participants } from './participants.js';
import { SavepointGuard } from './savepoint-guard.js';
import { ServerTransaction, type ServerDefinition } from './server-transaction.js';
import type { Level, StatementQueue, Submission } from './statement-queue.js';
import type { Statement } from './statement.js';
import {
  cannotJoin,
  ENDED_EARLY,
  ERROR_WAS_CAUGHT,
  HAS_FAILED,
  JOINED_CALL_FAILED,
  outlastedBy,
  transactionError,
  UNDID_OTHERS,
  unknownOutcomeError,
} from './transaction-errors.js';
import type { TransactionModes } from './transaction-modes.interface.js';

/** How long work that has lost its connection gets to end by itself. */
const GRACE_MILLIS = 1000;

/** A rollback waits only for the statement that is running, which a limit could not hurry. */
const PATIENTLY: Caller = { holder: undefined, maxWaitMillis: Number.MAX_SAFE_INTEGER };

export interface TransactionDefinition extends ServerDefinition {
  /** Whether a function's end commits it, as against SQL that a client sends. */
  readonly isManaged: boolean;
  /** The caller's lease, if that was too busy to run on. Its handle leads here. */
  readonly replaces?: StatementQueue | undefined;
  readonly observer?: TransactionObserver;
}

/** Follows a transaction on behalf of whoever began it. */
export interface TransactionObserver {
  /** Whether work that outlives its rollback runs without it, in place of being refused. */
  readonly endsWithRollback: boolean;
  /** A statement or a call is joining it by way of its context alone. */
  onJoin(context: AsyncContext): void;
  /** One of its statements has been answered, or a level inside it has closed. */
  onReply(): void;
}

/** A drop-in's client. */
interface Releasable {
  release(): void;
}

/** One level of transaction on a connection: the real one, or a savepoint inside it. */
export class Transaction implements Level {
  readonly root: Transaction;
  readonly depth: number;
  /** One that is `failed` takes no more work, and awaits its rollback. */
  private state: 'open' | 'committing' | 'committed' | 'failed' | 'rolledBack' = 'open';
  private readonly server: ServerTransaction;
  /** Why it can only roll back. */
  private failure: { problem: string; cause: unknown } | undefined = undefined;
  private makeRefusal: (() => unknown) | undefined = undefined;
  private latestError: unknown = undefined;
  private conflicted = false;
  private wasCancelled = false;
  private statements = 0;
  /** Where its late work belongs once it has committed: its parent, or a level further out. */
  private successor: Transaction | undefined;
  private participants: Participants | undefined = undefined;
  /** The drop-ins' clients that are checked out at any level. Only the root has them. */
  private clients: Set<Releasable> | undefined = undefined;
  private savepoints: SavepointGuard | undefined = undefined;
  /** Only the root has them. */
  private localSettings: LocalSettings | undefined = undefined;
  private closeListeners: (() => void)[] | undefined = undefined;
  private interruptWork: ((error: unknown) => void) | undefined = undefined;
  private undoing: Promise<void> | undefined = undefined;

  constructor(
    readonly queue: StatementQueue,
    readonly parent: Transaction | undefined,
    readonly caller: Caller,
    readonly definition: TransactionDefinition,
  ) {
    this.root = parent?.root ?? this;
    this.depth = parent ? parent.depth + 1 : 0;
    this.successor = parent;
    this.server = new ServerTransaction(queue, parent?.server, definition);
    parent?.join(this);
  }

  static innermostOn(queue: StatementQueue): Transaction | undefined {
    return queue.innermost as Transaction | undefined;
  }

  get holder(): string | undefined {
    return this.caller.holder;
  }

  get poolKey(): PoolKey | undefined {
    return this.queue.shared;
  }

  get isManaged(): boolean {
    return this.definition.isManaged;
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  get isCommitting(): boolean {
    return this.state === 'committing';
  }

  get hasFailed(): boolean {
    return this.state === 'failed' || this.state === 'rolledBack';
  }

  /** Whether the server is done with it. */
  get isClosed(): boolean {
    return this.state === 'committed' || this.state === 'rolledBack';
  }

  /** Whether it and every level around it have committed. */
  get isCommitted(): boolean {
    return this.root.state === 'committed' && !this.current;
  }

  /** A serialization failure or a deadlock was reported at any level, whatever became of the error. */
  get sawConflict(): boolean {
    return this.conflicted;
  }

  /** The last error that one of its statements got. */
  get lastError(): unknown {
    return this.latestError;
  }

  /** The modes that it has now, which `SET TRANSACTION` may have changed. */
  get modes(): TransactionModes {
    return this.root.server.modes;
  }

  /** Where work that starts in this one's context belongs now. */
  get current(): Transaction | undefined {
    if (!this.isPast) return this;
    let found = this.successor;
    while (found?.isPast) found = found.successor;
    // Shortens the path, so that deep nesting is walked only once.
    for (let level = this.successor; level !== found;) {
      const next: Transaction | undefined = level!.successor;
      level!.successor = found;
      level = next;
    }
    return (this.successor = found);
  }

  private get isPast(): boolean {
    if (this.state === 'committed') return true;
    // Whoever began one that was cancelled does not know of its rollback, and may yet send COMMIT.
    if (this.wasCancelled) return false;
    return this.state === 'rolledBack' && !!this.definition.observer?.endsWithRollback;
  }

  isWithin(other: Transaction): boolean {
    const { queue } = this;
    if (queue.isOpen(this)) return other.depth <= this.depth && queue.isOpen(other);
    let level = this.parent;
    while (level && level.depth > other.depth) level = level.parent;
    return other === this || other === level;
  }

  /** Throws if work may no longer start in it. */
  assertUsable(): void {
    if (this.hasFailed) throw this.makeRefusal!();
    this.queue.assertOpen();
  }

  /** Rejects if a caller that asks for `modes` cannot have them here. */
  async assertGives({ isolation, readOnly }: TransactionModes, caller: Caller): Promise<void> {
    const { root } = this;
    const name = describeCaller(caller);
    if (readOnly === false && this.modes.readOnly)
      throw transactionError(root, cannotJoin(`is read-only, so ${name} cannot join it to write`));
    if (!isolation) return;
    this.assertUsable();
    const actual =
      this.modes.isolation ??
      (await this.queue.exclusively(this, caller, () => root.server.readIsolation()));
    if (isolation !== actual)
      throw transactionError(
        root,
        cannotJoin(`is ${actual}, so ${name} cannot join it as ${isolation}`),
      );
  }

  // Those who take part

  join(participant: Caller): void {
    (this.participants ??= new Participants()).add(participant);
  }

  leave(participant: Caller): void {
    this.participants?.delete(participant);
  }

  /** The client is released if the transaction rolls back, since an ORM that was refused may never. */
  addClient(client: Releasable): void {
    (this.root.clients ??= new Set()).add(client);
  }

  removeClient(client: Releasable): void {
    this.root.clients?.delete(client);
  }

  submit(submission: Submission): void {
    this.statements++;
    this.queue.submit(submission, this);
  }

  /** Lets the work go on, and turns the commit into a rollback. */
  markRollbackOnly(cause: unknown, problem = JOINED_CALL_FAILED): void {
    this.failure ??= { problem, cause };
  }

  whenClosed(listener: () => void): void {
    (this.closeListeners ??= []).push(listener);
  }

  /** Gives `listener` the error that its work is refused with. One that has failed calls it at once. */
  whenRolledBack(listener: (refusal: unknown) => void): void {
    const tell = () => this.hasFailed && listener(this.makeRefusal!());
    if (this.hasFailed) tell();
    else this.whenClosed(tell);
  }

  closed(): Promise<void> {
    return new Promise((resolve) => this.whenClosed(resolve));
  }

  /** `interrupt` rejects the call that runs it, without waiting any longer for its work. */
  onInterrupt(interrupt: (error: unknown) => void): void {
    this.interruptWork = interrupt;
  }

  // Beginning

  /** Opens it without a round trip, if the `BEGIN` can go with the first statement. */
  beginLazily(): boolean {
    if (this.parent || !this.queue.isIdleIn(undefined) || !this.server.defer()) return false;
    this.queue.enter(this);
    return true;
  }

  /** If this rejects, the caller must roll back. */
  async begin(): Promise<void> {
    this.parent?.assertUsable();
    await this.queue.exclusively(this.parent, this.caller, async () => {
      this.assertUsable();
      this.queue.enter(this);
      await this.root.sendDeferredBegin();
      await this.root.localSettings?.switchTo(undefined);
      await this.server.begin();
    });
  }

  private sendDeferredBegin(): Promise<void> | undefined {
    const begin = this.server.takeDeferredBegin();
    if (begin === undefined) return undefined;
    return this.queue.execute(begin).then(
      () => this.assertUsable(),
      (error: unknown) => (this.fail(error), Promise.reject(error)),
    );
  }

  // What the queue tells it

  beforeSend(submission: Submission): string | Promise<unknown> | undefined {
    const { statement, client, settings } = submission;
    const { root } = this;
    const control = statement.controls?.[0];
    if (client && control?.kind === 'savepoint') this.savepoints ??= new SavepointGuard();
    if (this.savepoints?.undoesOthers(submission))
      this.markRollbackOnly(this.latestError, UNDID_OTHERS);
    if (settings) root.localSettings ??= new LocalSettings(this.queue);
    const switchSettings = () => root.localSettings?.switchTo(settings);
    if (root.localSettings)
      return this.sendDeferredBegin()?.then(switchSettings) ?? switchSettings();
    return statement.carriesBegin ? this.server.takeDeferredBegin() : this.sendDeferredBegin();
  }

  afterReply(statement: Statement, error: unknown, isOpen?: boolean): Promise<void> | undefined {
    const { root, queue } = this;
    this.definition.observer?.onReply();
    if (error) this.latestError = error;
    if (error && queue.connection.isConflict(error)) root.conflicted = true;
    for (const control of statement.controls ?? [])
      if (control.kind === 'setModes') root.server.setModes(error ? undefined : control);
    if (isOpen || !root.server.isBegun || root.hasFailed || queue.isOver) return undefined;
    const onEnded = () => root.onEndedByServer(statement, error);
    if (isOpen === undefined)
      return queue.connection.inTransaction().then((is) => (is ? undefined : onEnded()), onEnded);
    onEnded();
    return undefined;
  }

  private onEndedByServer({ controls }: Statement, error: unknown): void {
    // A migration's DDL commits as it goes, even if it then fails. Whoever wrote its BEGIN expects that.
    const kinds = controls?.map(({ kind }) => kind) ?? [];
    const isExpected = error ? kinds.includes('implicitCommit') : !kinds.includes('reset');
    if (isExpected && !this.isManaged) return this.server.markEnded();
    this.markRollbackOnly(error, ENDED_EARLY);
    this.fail(error);
  }

  onLeaseEnded(makeError: () => unknown, wasRevoked: boolean): void {
    this.fail(makeError(), makeError);
    if (!wasRevoked || !this.interruptWork) return;
    const timer = startTimer(() => this.interruptWork?.(makeError()), GRACE_MILLIS, true);
    this.whenClosed(() => clearTimeout(timer));
  }

  // Ending

  get hasParticipants(): boolean {
    return !!this.participants?.first;
  }

  /** Whether there is work that was started in it and not awaited. */
  get hasPendingWork(): boolean {
    return this.hasParticipants || !!this.root.clients?.size || !this.queue.isIdleIn(this);
  }

  /** Waits for that work, and rejects if a participant outlasts the limit. */
  async finishPendingWork(): Promise<void> {
    const limit = waitLimitOf(this.caller, this.poolKey);
    const deadline = performance.now() + limit;
    let seen: number;
    do {
      seen = this.statements;
      while (this.participants?.first && !this.hasFailed) {
        const { first } = this.participants;
        if (!(await this.participants.left(deadline - performance.now())))
          throw transactionError(this, outlastedBy(this.participants.first ?? first, limit));
      }
      if (this.hasFailed) return;
      await this.queue
        .exclusively(this, this.caller, () => DONE)
        .catch((error: unknown) => {
          throw this.hasFailed ? this.commitError() : error;
        });
      // An answer may lead straight to another statement, many promises deep in an ORM.
      await new Promise((resolve) => setImmediate(resolve));
    } while (
      this.participants?.first ||
      (seen !== this.statements && performance.now() < deadline)
    );
  }

  /** If this rejects, the caller must roll back. */
  commit(): Promise<void> {
    if (this.hasFailed) return Promise.reject(this.commitError());
    this.state = 'committing';
    return this.queue.exclusively(this, this.caller, async () => {
      if (this.failure) throw this.commitError();
      let isCommitted: boolean;
      try {
        isCommitted = await this.server.commit();
      } catch (error) {
        throw this.server.isSavepoint ? error : this.failedCommitError(error);
      }
      if (!isCommitted) throw transactionError(this, ERROR_WAS_CAUGHT, this.latestError);
      // An outer level may have failed meanwhile.
      if (this.parent && this.hasFailed) throw this.commitError();
      this.parent?.savepoints?.noteWorkOf(this);
      this.close('committed');
    });
  }

  /** Never rejects, so that it cannot hide the error that led to it. */
  rollback(cause: unknown): Promise<void> {
    if (this.isClosed) return DONE;
    return (this.undoing ??= this.undo(cause).then(() => this.close('rolledBack')));
  }

  /** Rolls back now, whatever its work is waiting for. */
  cancel(makeError?: () => unknown): void {
    if (this.isCommitting || this.isClosed) return;
    this.wasCancelled = true;
    this.fail(makeError?.(), makeError);
    void this.rollback(undefined).then(() => this.participants?.abandon());
  }

  /** Refuses all further work in it and in the levels inside it. */
  fail(cause: unknown, makeError = (): unknown => this.abortedError()): void {
    if (this.hasFailed || this.state === 'committed') return;
    this.state = 'failed';
    this.makeRefusal = makeError;
    this.failure ??= { problem: 'was rolled back', cause };
    for (const inner of this.queue.unwind(this, makeError))
      (inner as Transaction).fail(cause, makeError);
    this.participants?.stopWaiting();
  }

  private abortedError(): Error {
    return transactionError(this, HAS_FAILED, this.failure?.cause);
  }

  private commitError(): unknown {
    if (this.wasCancelled) return this.makeRefusal!();
    if (this.queue.isOver) return this.queue.endedError();
    return transactionError(this, this.failure!.problem, this.failure!.cause);
  }

  private failedCommitError(error: unknown): unknown {
    const { connection, shared } = this.queue;
    shared?.lease.reportError(error);
    this.conflicted ||= connection.isConflict(error);
    if (connection.isRefusal(error)) return error;
    this.queue.close();
    return unknownOutcomeError(this, error);
  }

  private async undo(cause: unknown): Promise<void> {
    const { queue, parent } = this;
    this.fail(cause);
    if (queue.innermost !== this || queue.isOver) return;
    queue.abortStream(() => this.abortedError());
    // If it fails, what this level did is still there, so nothing may be committed.
    const send = () =>
      this.server.rollback().then(
        () => this.root.localSettings?.forget(),
        (error: unknown) => (parent ? this.root.fail(error) : queue.close()),
      );
    await queue.exclusively(this, PATIENTLY, send).catch(noop);
  }

  private close(state: 'committed' | 'rolledBack'): void {
    const { parent } = this;
    this.state = state;
    this.interruptWork = undefined;
    this.queue.leave(this);
    parent?.leave(this);
    parent?.definition.observer?.onReply();
    this.closeListeners?.splice(0).forEach((listener) => listener());
    if (this.hasFailed) this.clients?.forEach((client) => client.release());
  }
}
