import { AsyncResource } from 'node:async_hooks';
import { BranchQueue, type Waiter } from '../context/branch-queue.js';
import { type Caller, describeCaller } from '../context/caller.js';
import type { SharedLease } from '../context/shared-lease.js';
import { startTimer } from '../core/utils/detached.js';
import { noop } from '../core/utils/promises.js';
import type { LeaseRoute } from './lease-route.interface.js';
import { type MakeCancelled, StatementCancel } from './cancel/statement-cancel.js';
import type { SqlConnection } from './sql-connection.js';
import { type Done, OwnStatement, type Reply, type Statement } from './statement.js';

/** How long a stream gets to close by itself. */
const GRACE_MILLIS = 1000;

/** A joined transaction that has local settings, and those that one of its statements makes. */
export interface SettingsUse {
  readonly owner: object;
  readonly names: readonly string[];
}

/** A statement, with who sent it. */
export interface Submission {
  readonly statement: Statement;
  readonly caller: Caller;
  /** The drop-in's client that sent it. A handle is shared by branches, and gives none. */
  readonly client?: object | undefined;
  readonly settings?: SettingsUse | undefined;
}

/** A transaction or a savepoint, as the queue sees it. */
export interface Level {
  /** 0 for a transaction, and one more for each savepoint. */
  readonly depth: number;
  readonly caller: Caller;
  /** Gives a `BEGIN` for the statement to carry, or what the statement must wait for. */
  beforeSend(submission: Submission): string | Promise<unknown> | undefined;
  /** Nothing more is sent until what this returns has resolved. */
  afterReply(statement: Statement, error: unknown, isOpen?: boolean): Promise<void> | undefined;
  /** The lease has ended under it. */
  onLeaseEnded(makeError: () => unknown, wasRevoked: boolean): void;
}

interface Step extends Waiter {
  readonly mayOverlap: boolean;
}

/**
 * What waits and what runs on one lease of a connection, which the branches of a call share. Each
 * statement waits with the others of its level, and only those of the innermost open level move. So
 * no statement runs in a transaction that is not its own.
 */
export class StatementQueue {
  /** The levels that are open on the server, outermost first. */
  private readonly levels: Level[] = [];
  /** What waits in each level. `undefined` stands for no transaction. */
  private waiting: Map<Level | undefined, BranchQueue<Step>> | undefined = undefined;
  private checkedOutBy: Caller | undefined = undefined;
  /** Those who wait to check the connection out. */
  private candidates: BranchQueue | undefined = undefined;
  private running = 0;
  private runningMayOverlap = false;
  /** The statement that was sent last, until it is answered. */
  private latest: Statement | undefined = undefined;
  private latestCancel: StatementCancel | undefined = undefined;
  private runningStream: Submission | undefined = undefined;
  /** The streams that are open or waiting. */
  private streams: Set<Statement> | undefined = undefined;
  private isAdvancing = false;
  private wasEnded = false;
  private isWatchingLease = false;

  constructor(
    readonly connection: SqlConnection,
    readonly shared: SharedLease | undefined,
    /** Unset unless its pool has read replicas. */
    readonly route?: LeaseRoute,
  ) {
    shared?.attach(this);
  }

  static of(shared: SharedLease): StatementQueue | undefined {
    return shared.attachment as StatementQueue | undefined;
  }

  /** Itself, unless its lease has moved from a replica to the primary. */
  get current(): StatementQueue {
    return this.route ? StatementQueue.of(this.shared!.current)! : this;
  }

  get isOver(): boolean {
    return this.wasEnded || this.shared?.lease.isOpen === false;
  }

  get innermost(): Level | undefined {
    return this.levels.at(-1);
  }

  get hasOpenStream(): boolean {
    return [...(this.streams ?? [])].some((statement) => statement.isStream);
  }

  isOpen(level: Level): boolean {
    return this.levels[level.depth] === level;
  }

  isIdleIn(level: Level | undefined): boolean {
    return this.running === 0 && this.innermost === level && !this.nextIn(level);
  }

  assertOpen(): void {
    if (this.isOver) throw this.endedError();
  }

  endedError(): unknown {
    try {
      this.shared?.lease.assertOpen();
    } catch (error) {
      return error;
    }
    return new Error('This connection has been closed or returned to its pool.');
  }

  // Checking out

  /** Whether a drop-in pool or a new transaction could check it out now. */
  get isFree(): boolean {
    return !this.checkedOutBy && this.isIdleIn(undefined);
  }

  checkOut(caller: Caller): void {
    this.checkedOutBy = caller;
    this.candidates?.block(() => this.describeUse());
  }

  checkIn(): void {
    this.checkedOutBy = undefined;
    this.advance();
  }

  /** Starts `waiter` once the connection is free. Returns the way to withdraw it. */
  whenFree(waiter: Waiter): () => void {
    const candidates = (this.candidates ??= new BranchQueue(this.shared));
    if (!candidates.isBlocked) candidates.block(() => this.describeUse());
    return candidates.push(waiter);
  }

  // Sending

  submit(submission: Submission, level: Level | undefined): void {
    const { statement, caller } = submission;
    const cancel = StatementCancel.for(this, statement);
    if (cancel?.isCancelled) return statement.refuse(cancel.refusal());
    // A cancel stops whichever statement the server is on.
    const mayOverlap = !cancel && statement.mayOverlap(this.connection, level !== undefined);
    // A stream that nobody closes must not keep the lease from going back to be destroyed.
    if (statement.mayStream) (this.streams ??= new Set()).add(statement);
    else this.shared?.hold();
    if (this.canStartNow(level, mayOverlap))
      return this.start(submission, level, mayOverlap, cancel);
    // A tracer takes the statement's parent span from the context in which it is sent.
    const resource = new AsyncResource('PooledStatement');
    const start = () =>
      resource.runInAsyncScope(() => this.start(submission, level, mayOverlap, cancel));
    const refuse = (error: unknown) => {
      void cancel?.end();
      statement.refuse(error);
      this.forget(statement);
    };
    const withdraw = this.enqueue(level, { caller, mayOverlap, start, refuse });
    const leave = (error: unknown) => withdraw() && refuse(error);
    statement.onQueued(this.connection, leave);
    cancel?.onQueued(leave);
  }

  /** Stops the running statement, whoever sent it. Returns `false` if there is none that may be. */
  cancelRunning(makeError: MakeCancelled): boolean {
    if (!this.latest || this.running > 1) return false;
    this.runningMayOverlap = false;
    this.latestCancel ??= new StatementCancel(this, this.latest, 'sent');
    return this.latestCancel.cancel(makeError);
  }

  /** Runs `task` in its turn in a level, with nothing else on the connection. It may call `execute()`. */
  exclusively<Result>(
    level: Level | undefined,
    caller: Caller,
    task: () => Promise<Result>,
  ): Promise<Result> {
    const run = () => {
      this.running++;
      this.runningMayOverlap = false;
      const result = task();
      const finish = () => this.finish();
      result.then(finish, finish);
      return result;
    };
    if (this.canStartNow(level, false)) return run();
    return new Promise((resolve, refuse) => {
      const start = AsyncResource.bind(() => resolve(run()));
      this.enqueue(level, { caller, mayOverlap: false, start, refuse });
    });
  }

  /** Sends one of the pool's own statements now. Only an exclusive task or a level's hook may. */
  execute(text: string, values?: unknown[]): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.assertOpen();
      const settle = (error: unknown, reply?: Reply) => (error ? reject(error) : resolve(reply!));
      this.connection.send(new OwnStatement(text, values, settle), noop);
    });
  }

  /** An open cursor would keep a rollback waiting for ever, with the transaction's locks held. */
  abortStream(makeError: () => unknown): void {
    const stream = this.runningStream;
    if (!stream?.statement.isStream || stream.statement.isCancelled) return;
    stream.statement.abort(this.connection, makeError());
    startTimer(() => this.runningStream === stream && this.close(), GRACE_MILLIS, true);
  }

  // Levels

  /** Opens a level inside the innermost one. */
  enter(level: Level): void {
    const outer = this.innermost;
    this.levels.push(level);
    if (!this.isWatchingLease) this.shared?.lease.onRevoked(() => this.onRevoked());
    this.isWatchingLease = true;
    this.waiting?.get(outer)?.block(() => this.describeBlocker(outer));
  }

  leave(level: Level): void {
    if (this.innermost !== level) return;
    this.levels.pop();
    this.waiting?.delete(level);
    this.waiting?.get(this.innermost)?.unblock();
    this.advance();
  }

  /** Refuses what waits in a level that has failed. Gives the levels inside it, which end with it. */
  unwind(level: Level, makeError: () => unknown): Level[] {
    const inner = this.isOpen(level) ? this.levels.splice(level.depth + 1) : [];
    for (const each of [level, ...inner]) {
      const waiting = this.waiting?.get(each);
      this.waiting?.delete(each);
      waiting?.refuseAll(makeError);
    }
    return inner;
  }

  // Ending

  /** Closes the connection, which makes the server roll back. */
  close(): void {
    if (this.isOver) return this.advance();
    if (this.shared) void this.shared.lease.invalidate();
    else this.connection.close();
    this.wasEnded = true;
    this.advance();
  }

  /** Ends the lease. What waits outside any transaction goes to the driver, and the rest is refused. */
  end(): void {
    while (!this.innermost && this.nextIn(undefined)) this.waitingIn(undefined).shift()!.start();
    this.wasEnded = true;
    this.advance();
  }

  private nextIn(level: Level | undefined): Step | undefined {
    return this.waiting?.get(level)?.first;
  }

  private waitingIn(level: Level | undefined): BranchQueue<Step> {
    this.waiting ??= new Map();
    let waiting = this.waiting.get(level);
    if (waiting) return waiting;
    this.waiting.set(level, (waiting = new BranchQueue(this.shared)));
    const isCovered = this.innermost !== level && (!level || this.isOpen(level));
    if (isCovered || this.runningStream) waiting.block(() => this.describeBlocker(level));
    return waiting;
  }

  private enqueue(level: Level | undefined, step: Step): () => boolean {
    const withdraw = this.waitingIn(level).push(step);
    if (this.isOver) this.advance();
    return withdraw;
  }

  private hasRoomFor(mayOverlap: boolean): boolean {
    return this.running === 0 || (this.runningMayOverlap && mayOverlap);
  }

  private canStartNow(level: Level | undefined, mayOverlap: boolean): boolean {
    return (
      this.innermost === level && this.hasRoomFor(mayOverlap) && !this.nextIn(level) && !this.isOver
    );
  }

  private start(
    submission: Submission,
    level: Level | undefined,
    mayOverlap: boolean,
    cancel: StatementCancel | undefined,
  ): void {
    const { statement } = submission;
    cancel?.onStarted();
    this.running++;
    if (statement.mayStream) {
      this.runningStream = submission;
      this.waiting?.get(level)?.block(() => this.describeBlocker(level));
    }
    const done = (error: unknown, inTransaction?: boolean) => {
      const stopping = this.latest === statement ? this.onAnswered() : cancel?.end();
      if (stopping) return void stopping.then(() => done(error, inTransaction));
      if (error) this.shared?.lease.reportError(error);
      if (this.runningStream === submission) {
        this.runningStream = undefined;
        this.waiting?.get(level)?.unblock();
      }
      const checking = level?.afterReply(statement, error, inTransaction);
      if (checking) void checking.then(() => this.finish(statement));
      else this.finish(statement);
    };
    const before = level?.beforeSend(submission);
    this.runningMayOverlap = mayOverlap && before === undefined;
    if (typeof before !== 'object') return this.send(statement, cancel, done, before);
    before.then(
      () => this.send(statement, cancel, done),
      (error: unknown) => {
        statement.refuse(error);
        done(undefined);
      },
    );
  }

  private send(
    statement: Statement,
    cancel: StatementCancel | undefined,
    done: Done,
    begin?: string,
  ): void {
    if (cancel?.isCancelled) {
      statement.refuse(cancel.refusal());
      return done(undefined);
    }
    cancel?.onSent();
    this.latest = statement;
    this.latestCancel = cancel;
    this.connection.send(statement, done, begin);
  }

  /** Gives the wait for a cancel that may still be on its way. */
  private onAnswered(): Promise<void> | undefined {
    const cancel = this.latestCancel;
    this.latest = this.latestCancel = undefined;
    return cancel?.end();
  }

  private finish(statement?: Statement): void {
    this.running--;
    this.advance();
    if (statement) this.forget(statement);
  }

  private forget(statement: Statement): void {
    if (statement.mayStream) this.streams!.delete(statement);
    else void this.shared?.letGo();
  }

  private advance(): void {
    if (this.isAdvancing) return;
    this.isAdvancing = true;
    try {
      while (!this.isOver) {
        const step = this.nextIn(this.innermost);
        if (step && this.hasRoomFor(step.mayOverlap))
          this.waitingIn(this.innermost).shift()!.start();
        else if (this.candidates?.first && this.isFree) this.candidates.shift()!.start();
        else return;
      }
      this.refuseEveryone();
    } finally {
      this.isAdvancing = false;
    }
  }

  private onRevoked(): void {
    this.levels[0]?.onLeaseEnded(() => this.endedError(), true);
    this.advance();
  }

  private refuseEveryone(): void {
    const makeError = () => this.endedError();
    this.levels[0]?.onLeaseEnded(makeError, false);
    this.waiting?.forEach((waiting) => waiting.refuseAll(makeError));
    this.candidates?.refuseAll(makeError);
  }

  /** What keeps a level's statements waiting, unless that will end by itself. */
  private describeBlocker(level: Level | undefined): string | undefined {
    const inner = this.levels[level ? level.depth + 1 : 0];
    if (inner) return `the transaction of ${describeCaller(inner.caller)}`;
    const stream = this.runningStream;
    if (!stream?.statement.isStream) return undefined;
    return `a cursor or stream that ${describeCaller(stream.caller)} has open`;
  }

  private describeUse(): string {
    const { checkedOutBy, levels } = this;
    if (checkedOutBy && levels.length === 0)
      return `a client that ${describeCaller(checkedOutBy)} has checked out`;
    return this.describeBlocker(undefined) ?? 'a running statement';
  }
}
