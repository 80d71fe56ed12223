import { jest } from '@jest/globals';
import type { Scheduler } from 'fast-check';
import { GenericKeyedObjectPool, GenericObjectPool, PoolError } from 'nestjs-pool/core';
import { settle, type TimerWatch } from '../support/clock.js';
import { type Borrow, Ledger } from './ledger.js';
import { callerContext, Referee } from './referee.js';
import { type Action, KEYS, type Scenario } from './scenario.js';
import { ScriptedFactory, scriptedError } from './scripted-factory.js';

const HEARD_EVENTS = [
  'create',
  'destroy',
  'borrow',
  'return',
  'timeout',
  'abandoned',
  'revoked',
  'reject',
  'reconfigure',
  'pause',
  'resume',
];
const CHANGES = [
  { maxTotal: 1 },
  { maxTotal: '2' },
  { maxTotal: 4 },
  { maxWaitMillis: 50 },
  { maxWaitMillis: 300 },
  { lifo: false },
];
const KEYED_CHANGES = [
  { maxTotalPerKey: 1 },
  { maxTotalPerKey: 3 },
  { perKey: { a: { maxTotal: 1 } } },
];

const choose = <T>(items: T[], pick: number): T | undefined => items[pick % items.length];

/** Plays one scenario against a real pool. */
export class Simulation {
  readonly ledger = new Ledger();
  readonly referee: Referee;
  private readonly factory: ScriptedFactory;
  private readonly pool;
  /** The settings as they were last given. */
  private readonly config;
  private budgeted;

  constructor(
    private readonly scenario: Scenario,
    private readonly scheduler: Scheduler,
    timers: TimerWatch,
  ) {
    const { ledger } = this;
    const config = (this.config = { ...scenario.config, ...scenario.sizes });
    const abandoned = { ...scenario.abandoned, logWriter: { write() {} } };
    const Pool = scenario.keyed ? GenericKeyedObjectPool : GenericObjectPool;
    this.referee = new Referee(ledger, config, timers);
    this.factory = new ScriptedFactory(scenario, scheduler, ledger, this.referee, (action) =>
      this.perform(action),
    );
    const budget = scenario.uses.budget ? this.budget() : undefined;
    this.pool = callerContext.run(
      {},
      () => new Pool(this.factory.hooks(), config, abandoned, { budget }),
    );
    if (scenario.uses.liveControl) this.pool.on('borrow', () => this.referee.lent());
    this.actions.setPermits(2);
    for (const event of ['factoryError', 'listenerError']) {
      this.pool.on(event, ({ error }) => ledger.reportedErrors.add(error));
    }
    if (!scenario.scripts.listener) return;
    for (const event of HEARD_EVENTS) this.pool.on(event, this.factory.listener);
  }

  /** Stops at the first step after which a promise is broken. */
  async run() {
    const { ledger, scheduler } = this;
    const only = (name, pick = 0) => [{ name, pick, microtasksAfter: 0 }];
    for (const actions of [...this.scenario.steps, only('close')]) await this.step(actions);
    while (scheduler.count() > 0 && ledger.violations.length === 0) {
      await this.step(only('finishSlowHook'));
    }
    // Long enough for the close deadline, a hung hook and then a hung destroy.
    for (let rounds = 0; rounds < 4 && jest.getTimerCount() > 0; rounds++) {
      await this.step(only('advance', 5));
    }
    if (ledger.violations.length === 0) this.referee.atEnd(this.pool.stats());
  }

  private async step(actions: Action[]) {
    if (this.ledger.violations.length > 0) return;
    this.ledger.step++;
    for (const action of actions) {
      if (action.name === 'advance') {
        jest.advanceTimersByTime(choose([10, 20, 40, 50, 100, 150], action.pick)!);
      } else if (action.name !== 'finishSlowHook') this.perform(action);
      else if (this.scheduler.count() > 0) await this.scheduler.waitNext(1);
      for (let left = action.microtasksAfter; left > 0; left--) await Promise.resolve();
    }
    await settle();
    this.referee.atRest(this.pool.stats());
  }

  private perform({ name, pick }: Action) {
    callerContext.run({}, () => this.actions[name](pick));
  }

  private readonly actions = {
    borrow: (pick) => this.borrow(pick),
    abort: (pick) => choose(this.ledger.waiting(), pick)?.controller.abort(new Error('left')),
    release: (pick) => this.end(choose(this.holders(), pick), 'release'),
    invalidate: (pick) => this.end(choose(this.holders(), pick), 'invalidate'),
    touch: (pick) => choose(this.holders(), pick)?.lease!.touch(),
    endAgain: (pick) => {
      const stale = this.ledger.borrows.filter((old) => old.lease && !this.ledger.isOpen(old));
      this.end(choose(stale, pick >> 1), pick % 2 ? 'release' : 'invalidate');
    },
    die: (pick) => {
      const thing = choose(this.ledger.things.slice(-4), pick);
      if (!thing) return;
      thing.isBroken = true;
      thing.context.invalidate(scriptedError('an object', thing.key));
    },
    retire: (pick) => {
      const thing = choose(this.holders(), pick >> 1)?.thing;
      if (!thing) return;
      thing.isBroken = true;
      thing.context.retire(pick % 2 ? 'all' : 'object');
    },
    evict: () => this.mayFail(this.pool.evict()),
    clear: (pick) => {
      const key = pick % 4 < 2 ? [] : this.keyArgument(pick);
      void this.pool.clear(...key, { lent: pick % 2 === 0 });
    },
    addObject: (pick) => {
      this.ledger.additions++;
      this.ledger.pendingAdditions++;
      const added = this.pool.addObject(...this.keyArgument(pick));
      this.mayFail(added.finally(() => this.ledger.pendingAdditions--));
    },
    probe: (pick) => {
      this.ledger.additions++;
      void this.pool.internals.probe(...this.keyArgument(pick));
    },
    toggleOutage: () => (this.factory.isDown = !this.factory.isDown),
    close: (pick) => this.close(choose([100, 0, 30], pick)!),
    reconfigure: (pick) => {
      if (!this.isControlled) return;
      const changes = choose([...CHANGES, ...(this.scenario.keyed ? KEYED_CHANGES : [])], pick);
      Object.assign(this.config, changes);
      this.ledger.hasShrunk = true;
      this.pool.reconfigure(changes);
    },
    pause: () => this.setPaused(true),
    resume: () => this.setPaused(false),
    revoke: (pick) => {
      const holder = this.isControlled && choose(this.pool.holders(), pick);
      if (holder) this.mayFail(this.pool.revoke(holder.id));
    },
    setPermits: (pick) => {
      if (!this.budgeted) return;
      Object.assign(this.ledger, { permits: pick % 5, hasShrunk: true });
      this.budgeted.setPermits(pick % 5);
    },
  };

  private get isControlled() {
    return this.scenario.uses.liveControl && this.ledger.closing === 'no';
  }

  private setPaused(isPaused: boolean) {
    if (!this.isControlled) return;
    const { calls, isPaused: wasPaused } = this.ledger;
    const creates = calls.filter(
      ({ hook, restedAt }) => hook === 'create' && restedAt === undefined,
    );
    if (isPaused && !wasPaused) this.ledger.pausedCreates += creates.length;
    this.ledger.isPaused = isPaused;
    this.pool[isPaused ? 'pause' : 'resume']();
  }

  /** Gives the permits that the schedule says, whatever the pool asks for. */
  private budget() {
    const member = {
      usageChanged: () => this.referee.usageReported(this.budgeted.usage()),
      refresh: async () => {},
      status: () => ({
        name: 'fleet',
        maxTotal: 4,
        held: this.ledger.permits,
        total: 4,
        reachable: true,
        members: [],
      }),
      leave: async () => {},
    };
    return { join: (pool) => ((this.budgeted = pool), member) };
  }

  private keyArgument(pick: number) {
    return this.scenario.keyed ? [choose(KEYS, pick)] : [];
  }

  private holders() {
    return this.ledger.borrows.filter((borrow) => this.ledger.isOpen(borrow));
  }

  private mayFail(work: Promise<unknown>) {
    work.catch((error) => error instanceof PoolError || this.referee.strayRejection(error));
  }

  private borrow(pick: number) {
    const { borrows } = this.ledger;
    const { config } = this;
    const { uses } = this.scenario;
    const priority = uses.priorities ? choose([0, 0, 1, -1], pick >> 2)! : 0;
    const group = uses.groups ? choose([undefined, 'x', 'y'], pick >> 4) : undefined;
    const keyArgument = this.keyArgument(pick);
    const maxWaitMillis = choose([undefined, undefined, undefined, 30, 0], pick);
    const limit = maxWaitMillis ?? config.maxWaitMillis;
    const now = performance.now();
    // Some borrows share a signal, as those of one request do.
    const shared = pick % 8 === 0 ? borrows.at(-1)?.controller : undefined;
    const borrow: Borrow = {
      key: keyArgument[0],
      priority,
      group,
      state: 'waiting',
      controller: shared ?? new AbortController(),
      earliestTimeout: limit < 0 ? Infinity : now + limit,
      deadline: limit < 0 ? Infinity : now + (limit || config.createTimeoutMillis),
      queuedBefore: Infinity,
    };
    const context = callerContext.getStore()!;
    borrows.push(borrow);
    this.pool
      .borrow(...keyArgument, { signal: borrow.controller.signal, maxWaitMillis, priority, group })
      .then(
        (lease) => this.receive(borrow, lease, context),
        (error) => {
          borrow.state = 'rejected';
          this.referee.rejected(borrow, error);
        },
      );
    borrow.queuedBefore = borrows.length;
  }

  private receive(borrow: Borrow, lease, context: object) {
    // The object can be taken away between its lending and the borrower's resuming.
    const thing = lease.signal.aborted ? undefined : lease.value;
    Object.assign(borrow, { state: 'served', lease, thing });
    this.referee.served(borrow, context);
    lease.signal.addEventListener('abort', () => this.referee.detached('an abort listener'));
    if (thing) Object.assign(thing, { borrow, isDirty: !!this.scenario.scripts.passivate });
  }

  private end(borrow: Borrow | undefined, how: 'release' | 'invalidate') {
    if (!borrow) return;
    if (how === 'invalidate' && this.ledger.isOpen(borrow)) borrow.thing!.isBroken = true;
    borrow.wasEnded = true;
    borrow.lease![how]().catch((error) => this.referee.strayRejection(error));
  }

  private close(timeoutMillis: number) {
    const { ledger } = this;
    const known = ledger.closing === 'no' ? [...ledger.things] : [];
    if (ledger.closing === 'no') ledger.closing = 'started';
    ledger.closeDeadline = Math.min(ledger.closeDeadline, performance.now() + (timeoutMillis || 1));
    void this.pool.close({ timeoutMillis }).then(() => {
      if (ledger.closing === 'started') this.referee.closed(known);
      ledger.closing = 'settled';
    });
  }
}
