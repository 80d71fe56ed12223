import { AsyncResource } from 'node:async_hooks';
import { callerIn } from '../context/async-context.js';
import { type Caller, describePoolKey } from '../context/caller.js';
import { wantedSession } from '../context/shared-lease.js';
import { PoolError } from '../core/index.js';
import { DONE, noop } from '../core/utils/promises.js';
import { cancelWith } from './cancel/cancel-transaction.js';
import { type Control, isEnd, leavesOpen } from './parse-controls.js';
import type { ServerDefinition } from './server-transaction.js';
import type { StatementSink } from './sql-connection.js';
import type { StatementQueue, Submission } from './statement-queue.js';
import type { Statement } from './statement.js';
import type { SqlContext } from './transaction-context.js';
import { ENDED_EARLY, transactionError } from './transaction-errors.js';
import type { TransactionManager } from './transaction-manager.js';
import type { TransactionStrategy } from './transaction-strategy.js';
import type { Transaction } from './transaction.js';

const opensTransaction = ({ kind }: Control) => kind === 'begin' || kind === 'setModes';

function preparedElsewhere({ shared }: StatementQueue): PoolError {
  const message =
    `${describePoolKey(shared)}: this statement was prepared on another connection than the one that ` +
    'its caller has now. Use execute(), or prepare it again.';
  return new PoolError('LEASE_ENDED', shared?.pool.name, message);
}

/**
 * One way in to a lease: a handle, or a client that an ORM has checked out. It gives each statement to
 * its transaction, and makes sure that its `COMMIT` or `ROLLBACK` ends only what it began.
 */
export abstract class SqlClient implements StatementSink {
  /** The `BEGIN`s that it has not ended yet, outermost first. */
  private begun: TransactionStrategy[] | undefined = undefined;
  /** Set while its `ROLLBACK` is under way, so that the rest of a `Promise.all()` is refused. */
  private rollingBack: Transaction | undefined = undefined;
  /** What it has sent with `SET TRANSACTION` for a transaction that is still to begin. */
  private nextModes: Control | undefined = undefined;

  constructor(
    /** The queue of the connection that it was made on. */
    protected readonly home: StatementQueue,
    readonly manager: TransactionManager,
    /** The transaction that gave it out. It is inside that one from any async context. */
    protected readonly bound?: Transaction,
  ) {}

  get queue(): StatementQueue {
    return this.home.current;
  }

  get isOver(): boolean {
    return this.home.isOver;
  }

  endLease(): void {
    this.home.end();
  }

  /** Has the statements that `call` gives the driver's object come to this client. */
  through<Result>(call: () => Result): Result {
    return this.home.connection.through(this, call);
  }

  submit(statement: Statement): void {
    const { controls, context } = statement;
    try {
      // Whoever ends a transaction is cleaning up, in whichever context that happens to be.
      if (!controls?.every(isEnd)) this.assertSuits(statement);
      const transaction = this.transactionFor(context);
      if (transaction?.isCommitting)
        return transaction.whenClosed(AsyncResource.bind(() => this.submit(statement)));
      const moving = transaction ? undefined : this.queue.route?.beforeStatement(statement);
      if (moving) this.submitAfter(moving, statement);
      else if (!controls) this.send(statement, transaction);
      else if (controls.length > 1) this.sendScript(statement, controls, transaction);
      else this.sendControl(statement, controls[0]!, transaction);
    } catch (error) {
      this.refuse(statement, error);
    }
  }

  /** Rolls back whatever it has begun and not ended. Never rejects. */
  abandon(): Promise<unknown> | undefined {
    const unfinished = this.begun?.splice(0).reverse();
    if (!unfinished?.length) return this.rollingBack?.rollback(undefined);
    return Promise.all(unfinished.map((each) => this.undo(each, each.rollback())));
  }

  assertUsable(transaction: Transaction | undefined): void {
    if (transaction) transaction.assertUsable();
    else this.queue.assertOpen();
  }

  // What tells one kind of client from another

  /** What its `BEGIN` comes to inside `outer`. Nothing means that it is sent as it is. */
  protected abstract strategyFor(
    definition: ServerDefinition,
    outer: Transaction | undefined,
    context: SqlContext,
  ): TransactionStrategy | undefined;

  /** The transaction that it is in by its own doing, whatever the context. */
  protected get given(): Transaction | undefined {
    return this.begun?.at(-1)?.transaction ?? this.rollingBack ?? this.bound;
  }

  protected transactionFor(context: SqlContext): Transaction | undefined {
    const { given } = this;
    const transaction = this.manager.current(context, this.queue, given);
    if (transaction && transaction !== given?.current) this.manager.admit(transaction, context);
    return transaction;
  }

  /** Which of its `BEGIN`s a `COMMIT` or a `ROLLBACK` in `transaction` ends. */
  protected indexToEnd(begun: readonly TransactionStrategy[], _transaction?: Transaction): number {
    return begun.length - 1;
  }

  /** Throws if a statement would not run as the code that sends it means it to. */
  protected assertSuits(_statement: Statement): void {
    const { shared } = this.queue;
    const wanted = shared && wantedSession(shared.lender);
    // Code that wants no session may be a callback that has lost its context, and is let through.
    if (!shared || !wanted || shared.hasSession(wanted)) return;
    throw new PoolError(
      'SESSION_MISMATCH',
      shared.pool.name,
      `${describePoolKey(shared)}: this statement was not sent, because its connection was borrowed ` +
        'with other session settings than the running code wants. Get a client, a query runner or a ' +
        'handle after the settings have changed, and not before.',
    );
  }

  protected callerIn(context: SqlContext): Caller {
    return callerIn(context);
  }

  protected submissionOf(statement: Statement): Submission {
    return { statement, caller: this.callerIn(statement.context) };
  }

  /** Whether a `ROLLBACK` with no `BEGIN` is only tidying up, so that an error would hide another. */
  protected isTidying(transaction: Transaction | undefined): boolean {
    // ORMs also roll back after a BEGIN or a COMMIT that failed.
    return this.isOver || !!(transaction && (transaction.hasFailed || this.begun));
  }

  /** Gives what answers a `SET TRANSACTION`, or nothing to have it sent. */
  protected setModes(_control: Control, _transaction: Transaction): Promise<unknown> | undefined {
    return undefined;
  }

  /** The same for a `COMMIT` or a `ROLLBACK` outside any transaction. */
  protected endNothing(_control: Control): Promise<void> | undefined {
    return undefined;
  }

  protected owns(transaction: Transaction | undefined): boolean {
    return !!this.begun?.some((each) => each.isOwn && each.transaction === transaction);
  }

  protected refuse(statement: Statement, error: unknown): void {
    const control = statement.controls?.[0];
    if (control && opensTransaction(control)) this.onBeginFailed();
    statement.refuse(error);
  }

  protected onBeginFailed(): void {}

  // Sending

  protected send(statement: Statement, transaction: Transaction | undefined): void {
    this.assertUsable(transaction);
    const queue = transaction?.queue ?? this.queue;
    if (queue !== this.home && statement.isForeignTo(queue.connection))
      throw preparedElsewhere(queue);
    queue.route?.onSend(statement, transaction?.modes);
    const submission = this.submissionOf(statement);
    if (transaction) transaction.submit(submission);
    else queue.submit(submission, undefined);
  }

  private submitAfter(wait: Promise<unknown>, statement: Statement): void {
    wait.then(
      () => this.submit(statement),
      (error: unknown) => this.refuse(statement, error),
    );
  }

  /** A text of several statements, one or more of which affect a transaction. */
  protected sendScript(
    statement: Statement,
    controls: readonly Control[],
    transaction: Transaction | undefined,
  ): void {
    if (!transaction) return this.sendWholeScript(statement, controls);
    let sent = 0;
    const nextText = () => {
      const from = sent;
      sent = this.manager.current(statement.context, this.queue, this.given) ? sent + 1 : Infinity;
      const texts = controls.slice(from, sent).map(({ text }) => text);
      return texts.length > 0 ? texts.join(';') : undefined;
    };
    if (statement.split(nextText, (part) => this.submit(part))) return;
    if (!transaction.root.isManaged) return this.send(statement, transaction);
    throw transactionError(transaction, 'refuses a text of several statements that could end it');
  }

  /** Outside a transaction it is not split, since PostgreSQL runs a whole text as one. */
  private sendWholeScript(statement: Statement, controls: readonly Control[]): void {
    const { queue } = this;
    const { context } = statement;
    this.send(statement, undefined);
    let next: Promise<unknown> | undefined;
    if (leavesOpen(controls)) {
      next = this.begin({ ifOpen: 'adopt' }, undefined, context);
    } else if (controls.some(({ kind }) => kind === 'begin')) {
      // If it fails halfway, the statements of other branches must not run in what it began.
      next = queue.exclusively(undefined, this.callerIn(context), async () => {
        if (await queue.connection.inTransaction())
          await queue.execute(queue.connection.endStatement('ROLLBACK'));
      });
    }
    if (next) this.holdFor(next).catch(noop);
  }

  private sendControl(statement: Statement, control: Control, transaction?: Transaction): void {
    const outcome = this.perform(control, transaction, statement.context);
    if (!outcome) return this.send(statement, transaction);
    this.holdFor(outcome).then(
      () => statement.answer(control.kind === 'setModes' ? 'SET' : control.kind.toUpperCase()),
      (error: unknown) => this.refuse(statement, error),
    );
  }

  private holdFor(work: Promise<unknown>): Promise<unknown> {
    this.queue.shared?.holdUntil(work);
    return work;
  }

  /** Gives nothing for a statement that is to be sent as it is. */
  private perform(control: Control, transaction: Transaction | undefined, context: SqlContext) {
    if (isEnd(control)) return this.end(control, transaction, context);
    if (control.kind === 'begin')
      return this.begin(this.withNextModes(control), transaction, context);
    if (!transaction) {
      if (control.kind === 'setModes' && this.queue.connection.setsModesAhead)
        this.nextModes = this.withNextModes(control);
      return undefined;
    }
    this.assertUsable(transaction);
    if (control.kind === 'implicitCommit' && transaction.root.isManaged) {
      const problem =
        'refuses this statement, for which the server would commit it halfway through';
      throw transactionError(transaction, problem);
    }
    if (control.kind === 'reset' && transaction.root.isManaged)
      throw transactionError(transaction, 'refuses to reset its session, which would roll it back');
    return control.kind === 'setModes' ? this.setModes(control, transaction) : undefined;
  }

  // Beginning and ending

  private withNextModes(control: Control): Control {
    const next = this.nextModes;
    if (!next) return control;
    this.nextModes = undefined;
    const { isolation = next.isolation, readOnly = next.readOnly } = control;
    return { ...control, isolation, readOnly };
  }

  private begin(
    definition: ServerDefinition,
    within: Transaction | undefined,
    context: SqlContext,
  ): Promise<unknown> | undefined {
    const outer = within === this.rollingBack ? within?.parent : within;
    const begun = (this.begun ??= []);
    // After a deadlock on MySQL, a new BEGIN needs no ROLLBACK before it.
    const lost = outer?.hasFailed && !outer.parent && this.owns(outer) && this.takeBegun(outer);
    if (lost)
      return this.undo(lost, lost.rollback()).then(() =>
        this.begin(definition, undefined, context),
      );
    this.assertUsable(outer);
    const cancellation = context.cancellation?.current;
    if (cancellation?.isCancelled) throw cancellation.errorFor(this.queue.shared?.pool);
    const strategy = this.strategyFor(definition, outer, context);
    if (!strategy) return undefined;
    begun.push(strategy);
    if (cancellation && strategy.isOwn) cancelWith(cancellation, strategy.transaction);
    return strategy.begin().catch(async (error: unknown) => {
      if (begun.includes(strategy)) begun.splice(begun.indexOf(strategy), 1);
      await this.undo(strategy, strategy.abort(error));
      throw error;
    });
  }

  private end(
    control: Control,
    transaction: Transaction | undefined,
    context: SqlContext,
  ): Promise<unknown> | undefined {
    const strategy = this.takeBegun(transaction);
    if (!strategy) return this.endWithoutBegin(control, transaction);
    const ended =
      control.kind === 'commit' ? this.commit(strategy) : this.undo(strategy, strategy.rollback());
    if (!control.chains) return ended;
    return ended.then(() => {
      const { isOwn, transaction: last } = strategy;
      const { isolation, readOnly } = last.modes;
      const again = last.parent ? last.definition : { isolation, readOnly };
      return this.begin(isOwn ? again : {}, this.transactionFor(context), context);
    });
  }

  private takeBegun(transaction: Transaction | undefined): TransactionStrategy | undefined {
    const index = this.begun ? this.indexToEnd(this.begun, transaction) : -1;
    return index < 0 ? undefined : this.begun!.splice(index, 1)[0];
  }

  private endWithoutBegin(control: Control, transaction: Transaction | undefined) {
    const isRollback = control.kind === 'rollback';
    if (isRollback && this.isTidying(transaction)) return DONE;
    this.assertUsable(transaction);
    if (!transaction) return this.endNothing(control);
    transaction.markRollbackOnly(undefined, ENDED_EARLY);
    if (isRollback) return DONE;
    throw transactionError(transaction, 'cannot be committed by a COMMIT that has no BEGIN');
  }

  private async commit(strategy: TransactionStrategy): Promise<void> {
    try {
      await strategy.commit();
    } catch (error) {
      await this.undo(strategy, strategy.abort(error));
      throw error;
    }
  }

  private async undo({ isOwn, transaction }: TransactionStrategy, undoing: Promise<void>) {
    if (isOwn) this.rollingBack = transaction;
    await undoing;
    if (this.rollingBack === transaction) this.rollingBack = undefined;
  }
}
