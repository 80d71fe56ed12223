import { startTimer } from '../core/utils/detached.js';
import { DONE, noop } from '../core/utils/promises.js';
import type { TransactionModes } from './driver-connection.js';
import type { SharedConnection, Step } from './shared-connection.js';
import {
  ENDED_EARLY,
  ERROR_WAS_CAUGHT,
  HAS_FAILED,
  JOINED_CALL_FAILED,
  transactionError,
  unknownOutcomeError,
} from './transaction-errors.js';
import { describeParty, type Party, type Place, waitLimitOf, BranchQueue } from './branch-queue.js';

/**
 * What ends a transaction: the end of a function, or SQL sent on a handle, on a drop-in pool's client
 * or on one from `asPgPool()`.
 */
export type Origin = 'function' | 'handle' | 'dropIn' | 'asPgPool';

export interface Beginning extends TransactionModes {
  /** The caller's own `BEGIN`, and the modes in it. */
  readonly text?: string;
  readonly operand?: string;
  /** Whether the connection may be in a transaction that was begun before anyone was watching. */
  readonly probes?: boolean;
}

/** Waits for the server alone, which a limit could not hurry. */
const PATIENTLY: Party = { holder: undefined, maxWaitMillis: Number.MAX_SAFE_INTEGER };

/** One level of transaction on a connection: the real one, or a savepoint inside it. */
export class Transaction {
  readonly root: Transaction;
  readonly line: BranchQueue<Step>;
  state: 'open' | 'committing' | 'committed' | 'failed' = 'open';
  /** Whether the server is done with it. One that has failed may still await its rollback. */
  isClosed = false;
  /** The `BEGIN` that will travel with the first statement. */
  unsentBegin: string | undefined = undefined;
  /** The caller's lease, if that was busy. Its handle leads here. */
  replaces: SharedConnection | undefined = undefined;
  /** A serialization failure or a deadlock was reported, whatever became of the error. */
  sawConflict = false;
  /** The last error that one of its statements got. */
  lastError: unknown = undefined;
  /** How many statements it has been given. */
  statements = 0;
  /** The clients of drop-in pools that are checked out in it, at any level. Only the root has them. */
  checkouts: Set<{ release(): void }> | undefined = undefined;
  isolation: string | undefined;
  /** Called as each of its statements is answered. */
  onAnswer: (() => void) | undefined = undefined;
  /** Rejects the call that runs it, without waiting any longer for its work. */
  failCall: ((error: unknown) => void) | undefined = undefined;
  private readonly depth: number;
  private isBegun = false;
  private wasEndedBySql = false;
  private isSavepoint: boolean;
  private failure: { problem: string; cause: unknown } | undefined = undefined;
  /** The calls and the nested transactions that the commit waits for. */
  private members: Set<Party> | undefined = undefined;
  private onLastMember: (() => void) | undefined = undefined;
  private closeListeners: (() => void)[] | undefined = undefined;
  private commitHooks: (() => void)[] | undefined = undefined;
  private makeRefusal: (() => unknown) | undefined = undefined;
  private undoing: Promise<void> | undefined = undefined;

  constructor(
    readonly connection: SharedConnection,
    readonly parent: Transaction | undefined,
    readonly origin: Origin,
    readonly party: Party,
    readonly beginning: Beginning,
  ) {
    this.root = parent?.root ?? this;
    this.depth = parent ? parent.depth + 1 : 0;
    this.line = new BranchQueue(connection.holding);
    this.isSavepoint = parent !== undefined;
    this.isolation = beginning.isolation;
    parent?.join(this);
  }

  get holder(): string | undefined {
    return this.party.holder;
  }

  get place(): Place | undefined {
    return this.connection.holding;
  }

  get hasFailed(): boolean {
    return this.state === 'failed';
  }

  /** Where work that starts in this one's context belongs now. */
  get current(): Transaction | undefined {
    // What follows a ROLLBACK on a handle is meant to run without it.
    const isPast = this.state === 'committed' || (this.isClosed && this.origin === 'handle');
    return isPast ? this.parent?.current : this;
  }

  isWithin(other: Transaction): boolean {
    return this === other || (this.parent?.isWithin(other) ?? false);
  }

  /** Throws if work may no longer start in it. */
  assertUsable(): void {
    if (this.hasFailed) throw this.makeRefusal!();
    this.connection.assertOpen();
  }

  /** Rejects if a call that asks for `modes` cannot have them here. */
  async assertGives({ isolation, readOnly }: TransactionModes, party: Party): Promise<void> {
    const { root, connection } = this;
    const refuse = (problem: string) =>
      transactionError(
        root,
        `${problem}. To run apart from it, use { propagation: 'requiresNew' }`,
      );
    if (readOnly === false && root.beginning.readOnly)
      throw refuse(`is read-only, so ${describeParty(party)} cannot join it to write`);
    if (!isolation) return;
    this.assertUsable();
    root.isolation ??= await connection.exclusively(this, party, () =>
      connection.driver.isolation(),
    );
    if (isolation !== root.isolation)
      throw refuse(
        `is ${root.isolation}, so ${describeParty(party)} cannot join it as ${isolation}`,
      );
  }

  join(member: Party): void {
    (this.members ??= new Set()).add(member);
  }

  leave(member: Party): void {
    this.members?.delete(member);
    if (!this.members?.size) this.onLastMember?.();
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

  afterCommit(hook: () => void): void {
    (this.commitHooks ??= []).push(hook);
  }

  /** Opens it without a round trip, if the `BEGIN` can go with the first statement. */
  beginLazily(): boolean {
    const { connection } = this;
    const { driver } = connection;
    if (this.parent || !driver.defersBegin || !connection.isIdleIn(undefined)) return false;
    this.unsentBegin = driver.beginStatements(this.beginning)[0];
    connection.enter(this);
    return true;
  }

  /** If this rejects, the caller must roll back. */
  async begin(): Promise<void> {
    this.parent?.assertUsable();
    await this.connection.exclusively(this.parent, this.party, async () => {
      this.assertUsable();
      this.connection.enter(this);
      if (!this.parent && this.beginning.probes)
        this.isSavepoint = await this.connection.driver.inTransaction();
      await (this.isSavepoint ? this.setSavepoint() : this.beginOutermost());
    });
  }

  takeBegin(): string {
    const text = this.unsentBegin!;
    this.unsentBegin = undefined;
    this.isBegun = true;
    return text;
  }

  async sendBegin(): Promise<void> {
    try {
      await this.connection.driver.execute(this.takeBegin());
    } catch (error) {
      this.fail(error);
      throw error;
    }
    this.assertUsable();
  }

  /** Hears of a statement's end. Nothing more is sent until what this returns has resolved. */
  check(error: unknown, mayHaveEnded: boolean | undefined): Promise<void> | undefined {
    const { root, connection } = this;
    if (error) this.lastError = error;
    if (error && connection.driver.isConflict(error)) root.sawConflict = true;
    if (!mayHaveEnded || !root.isBegun || root.wasEndedBySql || root.hasFailed || connection.isOver)
      return undefined;
    const ended = () => {
      // A migration's DDL commits as it goes, and whoever wrote its BEGIN expects that.
      root.wasEndedBySql = !error && root.origin !== 'function';
      if (root.wasEndedBySql) return;
      root.markRollbackOnly(error, ENDED_EARLY);
      root.fail(error);
    };
    return connection.driver
      .inTransaction()
      .then((isOpen) => (isOpen ? undefined : ended()), ended);
  }

  /** Whether there is work that was started in it and not awaited. */
  get hasPendingWork(): boolean {
    return !!this.members?.size || !!this.root.checkouts?.size || !this.connection.isIdleIn(this);
  }

  /** Waits for that work, and rejects if a call that joined outlasts the limit. */
  async finishPendingWork(): Promise<void> {
    const limit = waitLimitOf(this.party, this.place);
    const deadline = performance.now() + limit;
    let seen: number;
    do {
      seen = this.statements;
      while (this.members?.size && !this.hasFailed) await this.membersLeft(deadline, limit);
      if (this.hasFailed) return;
      await this.connection
        .exclusively(this, this.party, () => DONE)
        .catch((error: unknown) => {
          throw this.hasFailed ? this.commitError() : error;
        });
      // An answer may lead straight to another statement, many promises deep in an ORM.
      await new Promise((resolve) => setImmediate(resolve));
    } while (this.members?.size || (seen !== this.statements && performance.now() < deadline));
  }

  /** If this rejects, the caller must roll back. */
  commit(): Promise<void> {
    if (this.hasFailed) return Promise.reject(this.commitError());
    this.state = 'committing';
    return this.connection.exclusively(this, this.party, async () => {
      if (this.failure) throw this.commitError();
      if (this.isSavepoint) await this.connection.driver.execute(`RELEASE ${this.savepoint}`);
      else if (!this.unsentBegin) await this.commitOutermost();
      // An outer level may have failed meanwhile.
      if (this.parent && this.hasFailed) throw this.commitError();
      this.state = 'committed';
      this.close();
    });
  }

  /** Never rejects, so that it cannot hide the error that led to it. */
  rollback(cause: unknown): Promise<void> {
    if (this.isClosed) return DONE;
    return (this.undoing ??= this.undo(cause).then(() => this.close()));
  }

  /** Refuses all further work in it and in the levels inside it. */
  fail(cause: unknown, makeError = (): unknown => this.abortedError()): void {
    if (this.hasFailed || this.state === 'committed') return;
    this.state = 'failed';
    this.makeRefusal = makeError;
    this.failure ??= { problem: 'was rolled back', cause };
    const { connection } = this;
    const innermost = connection.top;
    const isEntered = innermost?.isWithin(this);
    if (isEntered) connection.top = this;
    for (let inner = innermost; isEntered && inner !== this; inner = inner!.parent) {
      inner!.fail(cause, makeError);
      // Its own rollback may be waiting there, and this level's will do for both.
      inner!.line.refuseAll(makeError);
    }
    this.line.unblock();
    this.line.refuseAll(makeError);
    this.onLastMember?.();
  }

  private abortedError(): Error {
    return transactionError(this, HAS_FAILED, this.failure?.cause);
  }

  private get savepoint(): string {
    return `SAVEPOINT nestjs_pool_${this.depth + 1}`;
  }

  private commitError(): unknown {
    if (this.connection.isOver) return this.connection.endedError();
    return transactionError(this, this.failure!.problem, this.failure!.cause);
  }

  private async beginOutermost(): Promise<void> {
    const { driver } = this.connection;
    const { text } = this.beginning;
    this.isBegun = true;
    for (const each of text ? [text] : driver.beginStatements(this.beginning))
      await driver.execute(each);
  }

  private async setSavepoint(): Promise<void> {
    const { driver } = this.connection;
    if (this.root.unsentBegin) await this.root.sendBegin();
    await driver.execute(this.savepoint);
    this.isBegun = true;
    // The server refuses what the outer transaction cannot give, such as stricter isolation.
    if (this.beginning.operand) await driver.execute(`SET TRANSACTION ${this.beginning.operand}`);
  }

  private async commitOutermost(): Promise<void> {
    const { driver, holding } = this.connection;
    let isCommitted: boolean;
    try {
      isCommitted = await driver.commit();
    } catch (error) {
      holding?.lease.reportError(error);
      this.sawConflict ||= driver.isConflict(error);
      if (driver.isRefusal(error)) throw error;
      this.connection.close();
      throw unknownOutcomeError(this, error);
    }
    if (isCommitted) return;
    this.isBegun = false;
    throw transactionError(this, ERROR_WAS_CAUGHT, this.lastError);
  }

  private async undo(cause: unknown): Promise<void> {
    const { connection, parent } = this;
    this.fail(cause);
    if (connection.top !== this || connection.isOver) return;
    connection.abortStream(this.abortedError());
    const { driver } = connection;
    const send = async () => {
      if (!this.isBegun) return;
      try {
        if (this.isSavepoint) {
          await driver.execute(`ROLLBACK TO ${this.savepoint}`);
          await driver.execute(`RELEASE ${this.savepoint}`);
        } else {
          await driver.rollback();
        }
      } catch (error) {
        // What this level did is still there, so nothing may be committed.
        if (parent) this.root.fail(error);
        else connection.close();
      }
    };
    await connection.exclusively(this, PATIENTLY, send).catch(noop);
  }

  private close(): void {
    const { parent, commitHooks } = this;
    this.isClosed = true;
    this.commitHooks = this.failCall = undefined;
    this.connection.leave(this);
    parent?.leave(this);
    parent?.onAnswer?.();
    this.closeListeners?.splice(0).forEach((listener) => listener());
    // They can send nothing more, and an ORM that was refused may never release them.
    if (this.hasFailed) this.checkouts?.forEach((checkout) => checkout.release());
    else commitHooks?.forEach((hook) => (parent ? parent.afterCommit(hook) : queueMicrotask(hook)));
  }

  private membersLeft(deadline: number, limit: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const giveUp = () => {
        const [member] = this.members!;
        const problem =
          `was rolled back, after its commit had waited ${limit} ms for ${describeParty(member!)}, ` +
          'which had joined it. Await that call and read or close what it returns, or start it ' +
          'from afterCommit()';
        reject(transactionError(this, problem));
      };
      const timer = startTimer(giveUp, Math.max(0, deadline - performance.now()), true);
      this.onLastMember = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
