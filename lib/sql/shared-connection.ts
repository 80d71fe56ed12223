import { AsyncResource } from 'node:async_hooks';
import { startTimer } from '../core/utils/detached.js';
import type { DriverConnection, Statement } from './driver-connection.js';
import type { Holding } from '../context/holding.js';
import type { Transaction } from './transaction.js';
import { describeParty, type Party, type Waiter, BranchQueue } from './branch-queue.js';

/** How long a stream gets to close, or work that has lost its connection to end, by itself. */
const GRACE_MILLIS = 1000;

export interface Step extends Waiter {
  readonly mayOverlap?: boolean;
}

/**
 * One loan of an SQL connection, which the branches of a call share. Each statement waits in the line
 * of its transaction, or in the line for those that have none, and only the line of the innermost
 * open transaction moves. So no statement runs in a transaction that is not its own.
 */
export class SharedConnection {
  /** The innermost transaction that is open on the server. */
  top: Transaction | undefined = undefined;
  /** The transactions that were begun with SQL, by the scope that began them. */
  byOwner: Map<object, Transaction> | undefined = undefined;
  /** The streams that are open or waiting. */
  streams: Set<Statement> | undefined = undefined;
  private outsideLine: BranchQueue<Step> | undefined = undefined;
  /** Waits for the connection to fall free. */
  private takers: BranchQueue | undefined = undefined;
  private taker: Party | undefined = undefined;
  private running = 0;
  private runningMayOverlap = false;
  private runningStream: Statement | undefined = undefined;
  private isAdvancing = false;
  private wasEnded = false;
  private isWatchingLease = false;

  constructor(
    readonly driver: DriverConnection,
    readonly holding: Holding | undefined,
  ) {}

  get isOver(): boolean {
    return this.wasEnded || this.holding?.lease.isOpen === false;
  }

  /** Whether a drop-in pool or a new transaction could have it now. */
  get isFree(): boolean {
    return !this.taker && this.isIdleIn(undefined);
  }

  isIdleIn(transaction: Transaction | undefined): boolean {
    return this.running === 0 && this.top === transaction && !this.waitingIn(transaction);
  }

  assertOpen(): void {
    if (this.isOver) throw this.endedError();
  }

  /** Keeps other takers off until `giveBack()`. */
  take(party: Party): void {
    this.taker = party;
    this.takers?.block(() => this.describeUse());
  }

  giveBack(): void {
    this.taker = undefined;
    this.advance();
  }

  /** Starts `waiter` once the connection is free. Returns the way to withdraw it. */
  whenFree(waiter: Waiter): () => void {
    const takers = (this.takers ??= new BranchQueue(this.holding));
    if (!takers.isBlocked) takers.block(() => this.describeUse());
    takers.push(waiter);
    return () => takers.remove(waiter);
  }

  send(statement: Statement, transaction: Transaction | undefined, party: Party): void {
    const mayOverlap = statement.mayOverlap(this.driver, transaction !== undefined);
    // A stream that nobody closes must not keep the lease from going back to be destroyed.
    if (statement.mayStream) (this.streams ??= new Set()).add(statement);
    else this.holding?.hold();
    if (this.canStartNow(transaction, mayOverlap))
      return this.start(statement, transaction, party, mayOverlap);
    // A tracer takes the statement's parent span from the context in which it is sent.
    const context = new AsyncResource('PooledStatement');
    this.lineOf(transaction).push({
      party,
      mayOverlap,
      start: () =>
        context.runInAsyncScope(() => this.start(statement, transaction, party, mayOverlap)),
      refuse: (error) => {
        statement.refuse(error);
        this.forget(statement);
      },
    });
    if (this.isOver) this.advance();
  }

  /** Runs `work` at its place in a transaction's line, with nothing else on the connection. */
  exclusively<Result>(
    transaction: Transaction | undefined,
    party: Party,
    work: () => Promise<Result>,
  ): Promise<Result> {
    const run = () => {
      this.running++;
      this.runningMayOverlap = false;
      const result = work();
      const finish = () => this.finish();
      result.then(finish, finish);
      return result;
    };
    if (this.canStartNow(transaction, false)) return run();
    return new Promise((resolve, refuse) => {
      this.lineOf(transaction).push({ party, start: () => resolve(run()), refuse });
      if (this.isOver) this.advance();
    });
  }

  enter(transaction: Transaction): void {
    const { parent, party } = transaction;
    this.top = transaction;
    if (!this.isWatchingLease) this.holding?.lease.onRevoked(() => this.onRevoked());
    this.isWatchingLease = true;
    if (parent || this.outsideLine)
      this.lineOf(parent).block(() => `the transaction of ${describeParty(party)}`);
  }

  leave(transaction: Transaction): void {
    if (this.top !== transaction) return;
    this.top = transaction.parent;
    (this.top ? this.top.line : this.outsideLine)?.unblock();
    this.advance();
  }

  /** An open cursor would keep a rollback waiting for ever, with the transaction's locks held. */
  abortStream(error: unknown): void {
    const stream = this.runningStream;
    if (!stream?.isStream) return;
    stream.abort(this.driver, error);
    startTimer(() => this.runningStream === stream && this.close(), GRACE_MILLIS, true);
  }

  /** Closes the connection, which makes the server roll back. */
  close(): void {
    if (this.isOver) return this.advance();
    if (this.holding) void this.holding.lease.invalidate();
    else this.driver.close();
    this.end();
  }

  /** Ends the loan. What is still waiting is refused, unless it can simply go to the driver. */
  end({ flush = false } = {}): void {
    for (let step; flush && !this.top && (step = this.outsideLine?.shift());) step.start();
    this.wasEnded = true;
    this.advance();
  }

  private waitingIn(transaction: Transaction | undefined): Step | undefined {
    return (transaction ? transaction.line : this.outsideLine)?.first;
  }

  private lineOf(transaction: Transaction | undefined): BranchQueue<Step> {
    if (transaction) return transaction.line;
    if (!this.outsideLine) {
      this.outsideLine = new BranchQueue(this.holding);
      if (this.top) this.outsideLine.block(() => this.describeUse());
    }
    return this.outsideLine;
  }

  private hasRoomFor(mayOverlap: boolean | undefined): boolean {
    return this.running === 0 || (this.runningMayOverlap && mayOverlap === true);
  }

  private canStartNow(transaction: Transaction | undefined, mayOverlap: boolean): boolean {
    return (
      this.top === transaction &&
      this.hasRoomFor(mayOverlap) &&
      !this.waitingIn(transaction) &&
      !this.isOver
    );
  }

  private start(
    statement: Statement,
    transaction: Transaction | undefined,
    party: Party,
    mayOverlap: boolean,
  ): void {
    this.running++;
    this.runningMayOverlap = mayOverlap;
    if (statement.mayStream) {
      this.lineOf(transaction).block(() =>
        statement.isStream ? `a cursor or stream that ${describeParty(party)} has open` : undefined,
      );
      this.runningStream = statement;
    }
    const done = (error: unknown, mayHaveEnded?: boolean) => {
      if (error) this.holding?.lease.reportError(error);
      if (this.runningStream === statement) {
        this.runningStream = undefined;
        this.lineOf(transaction).unblock();
      }
      transaction?.onAnswer?.();
      const checked = error || mayHaveEnded ? transaction?.check(error, mayHaveEnded) : undefined;
      if (checked) void checked.then(() => this.finish(statement));
      else this.finish(statement);
    };
    if (!transaction?.unsentBegin) return statement.send(this.driver, done);
    if (statement.carriesBegin) return statement.send(this.driver, done, transaction.takeBegin());
    transaction.sendBegin().then(
      () => statement.send(this.driver, done),
      (error: unknown) => {
        statement.refuse(error);
        done(undefined);
      },
    );
  }

  private finish(statement?: Statement): void {
    this.running--;
    this.advance();
    if (statement) this.forget(statement);
  }

  private forget(statement: Statement): void {
    if (statement.mayStream) this.streams!.delete(statement);
    else void this.holding?.letGo();
  }

  private advance(): void {
    if (this.isAdvancing) return;
    this.isAdvancing = true;
    try {
      while (!this.isOver) {
        const step = this.waitingIn(this.top);
        if (step && this.hasRoomFor(step.mayOverlap)) this.lineOf(this.top).shift()!.start();
        else if (this.takers?.first && this.isFree) this.takers.shift()!.start();
        else return;
      }
      this.refuseEveryone();
    } finally {
      this.isAdvancing = false;
    }
  }

  private onRevoked(): void {
    const outermost = this.top?.root;
    this.advance();
    if (!outermost?.failCall) return;
    const timer = startTimer(() => outermost.failCall!(this.endedError()), GRACE_MILLIS, true);
    outermost.whenClosed(() => clearTimeout(timer));
  }

  private refuseEveryone(): void {
    const makeError = () => this.endedError();
    this.top?.root.fail(makeError(), makeError);
    this.top?.line.refuseAll(makeError);
    this.outsideLine?.refuseAll(makeError);
    this.takers?.refuseAll(makeError);
  }

  endedError(): unknown {
    try {
      this.holding?.lease.assertOpen();
    } catch (error) {
      return error;
    }
    return new Error('This connection has been closed or returned to its pool.');
  }

  private describeUse(): string {
    if (this.top) return `the transaction of ${describeParty(this.top.root.party)}`;
    if (this.taker) return `a client that ${describeParty(this.taker)} has checked out`;
    return this.runningStream ? 'a cursor or stream that is open' : 'a running statement';
  }
}
