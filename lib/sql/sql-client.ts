import { PoolError } from '../core/index.js';
import type { Control, Sender, Statement } from './driver-connection.js';
import { admit, disown, own, noteRollback, transactionOn } from './legacy/owned-transaction.js';
import { currentScope, partyIn, type Scope } from '../context/scope.js';
import { assertNoOtherSession, assertSameSession } from './session.js';
import type { SharedConnection } from './shared-connection.js';
import { ENDED_EARLY, OVERLAPPED, transactionError } from './transaction-errors.js';
import { type Origin, Transaction } from './transaction.js';
import { describePlace, type Party } from './branch-queue.js';

const ORM_ROLLED_BACK =
  "was rolled back, because an ORM's transaction that had joined it was. To undo only a part, " +
  "run that part with { propagation: 'nested' }";

const UNDID_OTHERS =
  'was rolled back, because a ROLLBACK TO SAVEPOINT in it also undid statements that were sent on ' +
  "other clients. To undo only a part, run that part with { propagation: 'nested' }";

const opensTransaction = ({ kind }: Control) => kind === 'begin' || kind === 'setModes';

/** A `BEGIN` that has not been ended yet. It either opened `transaction`, or only joined it. */
interface Begun {
  readonly transaction: Transaction;
  readonly isOwn: boolean;
  readonly holder: string | undefined;
}

/**
 * One way in to a shared connection: a handle, or a client that an ORM has checked out. It finds each
 * statement's transaction, and makes sure that its `COMMIT` or `ROLLBACK` ends only what it began.
 */
export class SqlClient implements Sender {
  private begun: Begun[] | undefined = undefined;
  /** Set while its `ROLLBACK` is under way, so that the rest of a `Promise.all()` is refused. */
  private rollingBack: Transaction | undefined = undefined;
  private sent = 0;
  /** For each of its savepoints, how many statements other clients had sent by then. */
  private savepoints: Map<string, number> | undefined = undefined;

  constructor(
    readonly connection: SharedConnection,
    private readonly origin: Exclude<Origin, 'function'>,
    /** The transaction that gave it out. It is inside that one from any async context. */
    protected readonly bound?: Transaction,
  ) {}

  get isOver(): boolean {
    return this.connection.isOver;
  }

  /** Has the statements that `call` gives the driver's object come to this client. */
  through<Result>(call: () => Result): Result {
    const { driver } = this.connection;
    const { sender } = driver;
    driver.sender = this;
    try {
      return call();
    } finally {
      if (driver.sender === this) driver.sender = sender;
    }
  }

  submit(statement: Statement, scope = currentScope()): void {
    const { text } = statement;
    const controls = text === undefined ? undefined : this.connection.driver.parse(text);
    try {
      // Whoever ends a transaction is cleaning up, in whichever context that happens to be.
      if (!controls?.every(({ kind }) => kind === 'commit' || kind === 'rollback'))
        this.assertSuits(scope);
      const transaction = this.transactionIn(scope);
      if (transaction?.state === 'committing')
        return transaction.whenClosed(() => this.submit(statement, scope));
      if (!controls || !this.control(controls, statement, transaction, scope)) {
        this.assertUsable(transaction);
        this.send(statement, transaction, scope);
      }
    } catch (error) {
      if (controls && opensTransaction(controls[0]!)) this.onBeginFailed();
      statement.refuse(error);
    }
  }

  /** Rolls back whatever it has begun and not ended. */
  abandon(): Promise<unknown> | undefined {
    const unfinished = this.begun?.splice(0).reverse();
    if (!unfinished?.length) return this.rollingBack?.rollback(undefined);
    return Promise.all(unfinished.map((each) => this.undo(each)));
  }

  assertUsable(transaction: Transaction | undefined): void {
    if (transaction) transaction.assertUsable();
    else this.connection.assertOpen();
  }

  /** Throws if a statement would not run as the code that sends it means it to. */
  protected assertSuits(_scope: Scope): void {
    assertNoOtherSession(this.connection.holding);
  }

  protected partyIn(scope: Scope): Party {
    return partyIn(scope);
  }

  protected get isGone(): boolean {
    return this.isOver;
  }

  protected onBeginFailed(): void {}

  /** Whether nobody else can use the connection, so that its SQL can harm only itself. */
  protected get isAlone(): boolean {
    return false;
  }

  private transactionIn(scope: Scope): Transaction | undefined {
    // A handle is shared by scopes, so what was begun on it is found by way of the scope.
    const latest = this.origin === 'handle' ? undefined : this.begun?.at(-1)?.transaction;
    const given = (latest ?? this.rollingBack ?? this.bound)?.current;
    if (this.origin === 'dropIn' && !this.bound) return given;
    const ambient = transactionOn(this.connection, scope);
    if (!ambient || ambient === given || (given && !ambient.isWithin(given))) return given;
    if (!given) assertSameSession(ambient);
    admit(ambient, scope);
    return ambient;
  }

  private send(statement: Statement, transaction: Transaction | undefined, scope: Scope): void {
    const party = this.partyIn(scope);
    if (transaction) {
      transaction.statements++;
      this.sent++;
      transaction.connection.send(statement, transaction, party);
    } else {
      this.connection.send(statement, undefined, party);
    }
  }

  /** Returns `false` for a statement that is to be sent as it is. */
  private control(
    controls: Control[],
    statement: Statement,
    transaction: Transaction | undefined,
    scope: Scope,
  ): boolean {
    if (controls.length > 1) return this.split(controls, statement, transaction, scope);
    const control = controls[0]!;
    const outcome = this.perform(control, transaction, scope);
    if (!outcome) return false;
    const command = control.kind === 'setModes' ? 'SET' : control.kind.toUpperCase();
    this.connection.holding?.holdUntil(outcome);
    outcome.then(
      () => statement.answer(command),
      (error: unknown) => {
        if (opensTransaction(control)) this.onBeginFailed();
        statement.refuse(error);
      },
    );
    return true;
  }

  private split(
    controls: Control[],
    statement: Statement,
    transaction: Transaction | undefined,
    scope: Scope,
  ): boolean {
    if (this.isAlone) return false;
    const texts = controls.map(({ text }) => text);
    if (statement.split(texts, (part) => this.submit(part, scope))) return true;
    if (transaction?.root.origin !== 'function') return false;
    throw transactionError(transaction, 'refuses a text of several statements that could end it');
  }

  private perform(
    control: Control,
    transaction: Transaction | undefined,
    scope: Scope,
  ): Promise<unknown> | undefined {
    if (control.kind === 'rollback' || control.kind === 'commit')
      return this.end(control, transaction, scope);
    if (control.kind === 'begin') return this.begin(control, transaction, scope);
    if (!transaction) return undefined;
    this.assertUsable(transaction);
    if (control.kind === 'implicitCommit' && transaction.root.origin === 'function') {
      const problem = 'refuses this statement, for which MySQL would commit it halfway through';
      throw transactionError(transaction, problem);
    }
    const isGuest = this.origin === 'dropIn' && transaction.origin !== 'dropIn';
    if (control.kind === 'setModes') {
      if (isGuest) return transaction.assertGives(control, this.partyIn(scope));
      transaction.root.isolation = undefined;
    } else if (isGuest) {
      this.trackSavepoint(control, transaction);
    }
    return undefined;
  }

  private trackSavepoint({ kind, operand }: Control, transaction: Transaction): void {
    const byOthers = transaction.statements - this.sent;
    if (kind === 'savepoint') (this.savepoints ??= new Map()).set(operand!, byOthers);
    if (kind === 'rollbackTo' && (this.savepoints?.get(operand!) ?? byOthers) !== byOthers)
      transaction.markRollbackOnly(transaction.lastError, UNDID_OTHERS);
  }

  private begin(
    control: Control,
    within: Transaction | undefined,
    scope: Scope,
  ): Promise<unknown> | undefined {
    const outer = within === this.rollingBack ? within?.parent : within;
    const begun = (this.begun ??= []);
    // After a deadlock on MySQL, a new BEGIN needs no ROLLBACK before it.
    const lost =
      outer?.hasFailed && !outer.parent && outer.origin === this.origin && this.takeBegun(outer);
    if (lost) return this.undo(lost).then(() => this.begin(control, undefined, scope));
    this.assertUsable(outer);
    const party = this.partyIn(scope);
    // A second BEGIN in its own transaction means what it means to the server.
    if (outer?.origin === this.origin && this.origin !== 'asPgPool') return undefined;
    const isOwn = !outer || this.origin === 'asPgPool';
    const transaction = isOwn
      ? new Transaction(outer?.connection ?? this.connection, outer, this.origin, party, {
          ...control,
          probes: this.origin === 'asPgPool',
        })
      : outer;
    const entry = { transaction, isOwn, holder: party.holder };
    begun.push(entry);
    if (!isOwn && this.origin === 'dropIn') transaction.join(entry);
    if (isOwn && this.origin === 'handle') own(transaction, scope);
    return (isOwn ? transaction.begin() : transaction.assertGives(control, party)).then(
      // Until now the ORM's callback was not running, so whatever its scope sent was beside it.
      () => isOwn && this.origin === 'asPgPool' && begun.includes(entry) && own(transaction, scope),
      async (error: unknown) => {
        if (begun.includes(entry)) begun.splice(begun.indexOf(entry), 1);
        if (isOwn) await this.undo(entry, error);
        else transaction.leave(entry);
        throw error;
      },
    );
  }

  private end(
    control: Control,
    transaction: Transaction | undefined,
    scope: Scope,
  ): Promise<unknown> | undefined {
    const entry = this.takeBegun(transaction);
    if (!entry) return this.endWithoutBegin(control, transaction);
    const ended = control.kind === 'commit' ? this.commit(entry) : this.undo(entry);
    if (!control.chains) return ended;
    const { beginning } = entry.transaction;
    const again: Control = entry.isOwn
      ? (beginning as unknown as Control)
      : { kind: 'begin', text: 'BEGIN' };
    return ended.then(() => this.begin(again, this.transactionIn(scope), scope));
  }

  private takeBegun(transaction: Transaction | undefined): Begun | undefined {
    const { begun } = this;
    if (this.origin !== 'handle') return begun?.pop();
    const index = begun?.findLastIndex((each) => each.transaction === transaction) ?? -1;
    return index < 0 ? undefined : begun!.splice(index, 1)[0];
  }

  private endWithoutBegin(
    { kind }: Control,
    transaction: Transaction | undefined,
  ): Promise<void> | undefined {
    const isRollback = kind === 'rollback';
    // ORMs also roll back after a BEGIN or a COMMIT that failed, and a second error would hide the first.
    const isAfterFailure = transaction && this.origin !== 'handle' && this.begun !== undefined;
    if (isRollback && (isAfterFailure || this.isGone || transaction?.hasFailed))
      return Promise.resolve();
    this.assertUsable(transaction);
    if (transaction) {
      transaction.markRollbackOnly(undefined, ENDED_EARLY);
      if (isRollback) return Promise.resolve();
      throw transactionError(transaction, 'cannot be committed by a COMMIT that has no BEGIN');
    }
    if (this.origin !== 'asPgPool') return undefined;
    if (isRollback) return Promise.resolve();
    const { holding } = this.connection;
    const message = `${describePlace(holding)}: COMMIT needs a BEGIN on the same client from connect().`;
    throw new PoolError('TRANSACTION_ABORTED', holding?.pool.name, message);
  }

  private async commit(entry: Begun): Promise<void> {
    const { transaction, isOwn } = entry;
    if (!isOwn) {
      transaction.leave(entry);
      return transaction.assertUsable();
    }
    disown(transaction);
    try {
      const { top } = transaction.connection;
      if (top !== transaction && top?.origin === 'asPgPool' && top.isWithin(transaction))
        throw transactionError(transaction, OVERLAPPED);
      await transaction.commit();
    } catch (error) {
      await this.undo(entry, error);
      throw error;
    }
  }

  private async undo(entry: Begun, cause = entry.transaction.lastError): Promise<void> {
    const { transaction, isOwn } = entry;
    if (!isOwn) {
      transaction.markRollbackOnly(cause, ORM_ROLLED_BACK);
      return transaction.leave(entry);
    }
    disown(transaction);
    noteRollback(transaction);
    if (this.origin !== 'handle') this.rollingBack = transaction;
    await transaction.rollback(cause);
    if (this.rollingBack === transaction) this.rollingBack = undefined;
  }
}
