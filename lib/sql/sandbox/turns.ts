// Not the global ones, which a test may have faked.
import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import { callerIn } from '../../context/async-context.js';
import { describeCaller, type PoolKey } from '../../context/caller.js';
import { detached } from '../../core/utils/detached.js';
import { DONE, noop } from '../../core/utils/promises.js';
import type { Statement } from '../statement.js';
import type { SqlContext } from '../transaction-context.js';
import { refusedError } from './sandbox-errors.js';
import type { VirtualTransaction } from './virtual-transaction.js';

/**
 * How long an open transaction may send nothing before it is taken to be waiting for other work,
 * which then runs inside it. The likelier that is, the shorter the time.
 */
const PATIENCE_MILLIS = { startedInIt: 20, hasWaitedBefore: 50, related: 200, stranger: 1000 };
/** Nothing can run beside an open stream, and a test should hear of that before it times out. */
const STREAM_MILLIS = 3000;

interface Turn {
  /** The virtual connection that asks. It has one turn at a time. */
  readonly connection: object;
  /** Unset for the rollback of a connection that has been given back, which is never refused. */
  readonly statement: Statement | undefined;
}

interface Waiter extends Turn {
  readonly askedAt: number;
  start(): void;
  refuse(error: unknown): void;
}

/** Who has the real connection. An open transaction keeps it, unless that would wait for ever. */
export class Turns {
  private readonly waiting = new Set<Waiter>();
  private running: Turn | undefined = undefined;
  private ending = DONE;
  private changedAt = 0;
  private timer: NodeJS.Timeout | undefined = undefined;
  private readonly overtaken = new WeakSet<VirtualTransaction>();

  constructor(
    private readonly poolKey: PoolKey,
    private readonly innermost: () => VirtualTransaction | undefined,
  ) {}

  /** Resolves when the turn that is under way has ended. */
  get finished(): Promise<void> {
    return this.ending;
  }

  async take<Result>(turn: Turn, task: () => Promise<Result>): Promise<Result> {
    await new Promise<void>((start, refuse) => {
      this.waiting.add({ ...turn, askedAt: performance.now(), start, refuse });
      this.advance();
    });
    try {
      const result = task();
      this.ending = result.then(noop, noop);
      return await result;
    } finally {
      this.running = undefined;
      this.changedAt = performance.now();
      this.advance();
    }
  }

  refuse(makeError: (turn: Turn) => unknown, test: (turn: Turn) => boolean = () => true): void {
    for (const waiter of [...this.waiting].filter(test)) {
      this.waiting.delete(waiter);
      waiter.refuse(makeError(waiter));
    }
    this.advance();
  }

  private advance(): void {
    clearTimeout(this.timer);
    if (this.waiting.size === 0) return;
    if (this.running) return this.watchStream(this.running);
    const open = this.innermost();
    const waiters = [...this.waiting];
    const next = open ? waiters.find((each) => each.connection === open.connection) : waiters[0];
    if (next) return this.start(next);

    // Of equals, the last to ask is the likeliest to be what the transaction waits for.
    const patienceOf = (waiter: Waiter) => this.patienceFor(waiter, open!);
    const guest = waiters.reduce((best, each) =>
      patienceOf(each) <= patienceOf(best) ? each : best,
    );
    const patience = patienceOf(guest);
    this.at(this.changedAt + patience, () => {
      if (patience > PATIENCE_MILLIS.startedInIt) this.overtaken.add(open!);
      this.start(guest);
    });
  }

  private start(waiter: Waiter): void {
    this.waiting.delete(waiter);
    this.running = waiter;
    this.changedAt = performance.now();
    waiter.start();
    this.advance();
  }

  private patienceFor({ statement }: Waiter, open: VirtualTransaction): number {
    const context: Partial<SqlContext> = statement?.context ?? {};
    const { transactions, leases, request, call } = context;
    if (transactions?.some(({ queue }) => queue.connection.object === open.connection))
      return PATIENCE_MILLIS.startedInIt;
    if (this.overtaken.has(open)) return PATIENCE_MILLIS.hasWaitedBefore;
    const isRelated =
      leases?.some(({ lease }) => lease.object === open.connection) ||
      (request ? request === open.context.request : call && call === open.context.call);
    return isRelated ? PATIENCE_MILLIS.related : PATIENCE_MILLIS.stranger;
  }

  private watchStream({ statement }: Turn): void {
    const first = [...this.waiting].find((each) => each.statement);
    if (!statement?.mayStream || !first) return;
    const problem =
      `this statement waited ${STREAM_MILLIS} ms behind a cursor or stream of ` +
      `${describeCaller(callerIn(statement.context))}. A sandbox has one connection, so nothing ` +
      'else can run until that has been read or closed';
    this.at(Math.max(first.askedAt, this.changedAt) + STREAM_MILLIS, () => {
      if (!statement.isStream) this.changedAt = performance.now();
      this.refuse(
        () => refusedError(this.poolKey, problem),
        (each) => each === first && statement.isStream,
      );
    });
  }

  private at(time: number, fire: () => void): void {
    this.timer = detached(() => setTimeout(fire, Math.max(0, time - performance.now())));
  }
}
