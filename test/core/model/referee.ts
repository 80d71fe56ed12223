import { jest } from '@jest/globals';
import type { PoolError } from 'nestjs-pool/core';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { TimerWatch } from '../support/clock.js';
import type { Borrow, HookCall, Key, Ledger, Thing } from './ledger.js';

const ONE_HOLDER = 'One holder';
const REAL_CAP = 'The cap is real';
const NO_STRANDING = 'No stranded waiter';
const ONE_DEADLINE = 'One deadline';
const DESTROYED_ONCE = 'Destroyed exactly once';
const NO_STORM = 'No storm';
const NO_BLEED = 'No context bleed';
const NO_STRAY = 'No stray rejection';

/** Far more than any step can cause, unless the pool is going round in a loop. */
const MAX_CALLS = 3000;

/** Set for every call into the pool. */
export const callerContext = new AsyncLocalStorage<object>();

const count = <T>(items: T[], test: (item: T) => unknown) => items.filter(test).length;
const orInfinity = (limit: number | string) => (+limit < 0 ? Infinity : +limit);

function valueOf({ lease }: Borrow) {
  try {
    return lease!.value;
  } catch (error) {
    return (error as PoolError).code;
  }
}

/** Holds a pool to its eight promises: as things happen, and whenever it has come to rest. */
export class Referee {
  constructor(
    private readonly ledger: Ledger,
    private readonly config,
    private readonly timers: TimerWatch,
  ) {
    timers.pending.clear();
    timers.onStart = () => this.detached('a timer');
  }

  detached(what: string) {
    this.ledger.check(!callerContext.getStore(), NO_BLEED, `${what} has a caller's context`);
  }

  /** Returns `false` if the pool is in a loop, which only a hook that hangs can end. */
  hookCalled(call: HookCall) {
    const { ledger } = this;
    const { hook, thing } = call;
    this.detached(hook);
    if (!thing) this.checkRoomToCreate(call.key);
    else {
      ledger.check(!thing.destroyCall, DESTROYED_ONCE, `${hook} got a destroyed object`);
      const { borrow } = thing;
      ledger.check(!borrow || valueOf(borrow) !== thing, ONE_HOLDER, `${hook} got a lent object`);
      const overlaps = ledger.running().some((other) => other !== call && other.thing === thing);
      ledger.check(!overlaps, ONE_HOLDER, `${hook} got an object that another hook has`);
    }
    ledger.check(ledger.calls.length < MAX_CALLS, NO_STORM, 'hooks are called without end');
    return ledger.calls.length < MAX_CALLS;
  }

  destroying(thing: Thing, reason: string) {
    const { ledger } = this;
    const hadHookFail = ledger.calls.some(
      (call) => call.thing === thing && ledger.isOutlived(call),
    );
    const isJustified = {
      invalid: !!thing.isBroken || hadHookFail || thing.context.signal.aborted,
      closed: ledger.closing !== 'no',
      surplus: (this.config.maxIdle ?? this.config.maxIdlePerKey) >= 0 || ledger.hasShrunk,
    }[reason];
    ledger.check(isJustified !== false, ONE_DEADLINE, `a sound object was destroyed as ${reason}`);
  }

  lent() {
    this.ledger.check(!this.ledger.isPaused, ONE_HOLDER, 'a paused pool lent an object');
  }

  usageReported({ size }) {
    this.detached('the budget');
    this.ledger.check(size >= this.ledger.slots().length, REAL_CAP, 'an object has no permit');
  }

  served(borrow: Borrow, context: object) {
    const { ledger } = this;
    ledger.check(callerContext.getStore() === context, NO_BLEED, 'a borrower lost its context');
    const { thing } = borrow;
    if (!thing) return;
    ledger.check(!ledger.isOpen(thing.borrow), ONE_HOLDER, 'an object has two holders');
    ledger.check(this.roomOf(borrow.group) >= 0, REAL_CAP, 'a group is above its cap');
    ledger.check(thing.key === borrow.key, ONE_HOLDER, "a borrower got another key's object");
    ledger.check(!thing.isDirty, ONE_HOLDER, 'an object was lent before it was reset');
    ledger.check(!thing.isBroken && !thing.destroyCall, ONE_HOLDER, 'a dead object was lent');
    const isBusy = ledger.running().some((call) => call.thing === thing);
    ledger.check(!isBusy, ONE_HOLDER, 'an object was lent while a hook had it');
  }

  rejected(borrow: Borrow, error) {
    const { ledger, config } = this;
    const { signal } = borrow.controller;
    if (signal.aborted && error === signal.reason) return;
    if (error.code === 'POOL_TIMEOUT') {
      ledger.check(performance.now() >= borrow.earliestTimeout, ONE_DEADLINE, 'an early timeout');
    } else if (error.code === 'POOL_CREATE_FAILED') {
      const isReal = error.cause?.key === borrow.key && error.cause?.isScripted;
      const isPools = /did not finish|returned false|must return an object/.test(error.message);
      ledger.check(isReal || isPools, NO_STORM, `a failed create has the wrong cause: ${error}`);
    } else {
      const isExpected = {
        POOL_CLOSED: ledger.closing !== 'no',
        POOL_EXHAUSTED: !config.blockWhenExhausted,
        POOL_QUEUE_FULL: config.maxWaiters >= 0,
        POOL_OVERLOADED: config.targetWaitMillis > 0,
      }[error.code];
      ledger.check(isExpected, NO_STRAY, `a borrow was rejected with ${error.stack}`);
    }
  }

  strayRejection(error: unknown) {
    this.ledger.check(false, NO_STRAY, String(error));
  }

  /** `known` are the objects that had been delivered when `close()` was first called. */
  closed(known: Thing[]) {
    const { ledger } = this;
    const due = [...known, ...ledger.things.filter((thing) => thing.deliveredInStep < ledger.step)];
    const areGone = due.every((thing) => ledger.isGone(thing));
    ledger.check(areGone, DESTROYED_ONCE, 'close() settled before an object was destroyed');
  }

  atRest(stats) {
    for (const call of this.ledger.calls)
      if (!this.ledger.isRunning(call)) call.restedAt ??= performance.now();
    this.checkLeases(stats);
    this.checkCap();
    this.checkWaiters(stats);
    this.checkEndOfLife();
    this.checkFailedCreates();
    this.checkErrorsWereReported();
  }

  atEnd(stats) {
    const { ledger } = this;
    ledger.check(ledger.closing === 'settled', DESTROYED_ONCE, 'close() never settled');
    const { length } = ledger.things;
    const areCounted = stats.createdCount === length && stats.destroyedCount === length;
    ledger.check(areCounted, DESTROYED_ONCE, 'the counts do not add up');
  }

  private capOf(key: Key) {
    const { perKey, maxTotalPerKey, maxTotal } = this.config;
    return orInfinity(perKey?.[key!]?.maxTotal ?? maxTotalPerKey ?? maxTotal);
  }

  private get maxTotal() {
    return Math.min(orInfinity(this.config.maxTotal), this.ledger.permits);
  }

  private fits(slots: Key[], key: Key) {
    return (
      slots.length <= this.maxTotal && count(slots, (other) => other === key) <= this.capOf(key)
    );
  }

  /** How many more objects a group may hold. */
  private roomOf(group: string | undefined) {
    const { ledger, config } = this;
    const held = count(ledger.borrows, (other) => other.group === group && ledger.isOpen(other));
    return group ? orInfinity(config.maxPerGroup) - held : Infinity;
  }

  private checkRoomToCreate(key: Key) {
    const slots = this.ledger.slots();
    this.ledger.check(this.fits(slots, key), REAL_CAP, `a create makes ${slots.length} slots`);
  }

  /** After a cap is lowered, the objects above it may stay only for as long as they are busy. */
  private checkCap() {
    const { ledger } = this;
    const staying = ledger.things.filter(
      ({ destroyCall, context }) => !destroyCall && !context.signal.aborted,
    );
    const [slots, keys] = ledger.hasShrunk
      ? [staying, ledger.resting()].map((things) => things.map(({ key }) => key))
      : [ledger.slots(), ledger.slots()];
    const fits = keys.every((key) => this.fits(slots, key));
    ledger.check(fits, REAL_CAP, `${slots.length} slots are in use`);
  }

  private checkLeases({ numActive, numIdle }) {
    const { ledger } = this;
    const served = ledger.borrows.filter(({ lease }) => lease);
    for (const borrow of served) {
      const expected = ledger.isOpen(borrow) ? borrow.thing : 'LEASE_ENDED';
      ledger.check(valueOf(borrow) === expected, ONE_HOLDER, 'a lease has the wrong value');
    }
    const open = count(served, (borrow) => ledger.isOpen(borrow));
    ledger.check(numActive === open, ONE_HOLDER, `numActive is ${numActive}, not ${open}`);

    // An object keeps its place among the idle while it is being tested.
    const resting = ledger.resting();
    const inHooks = count(ledger.running(), ({ thing }) => thing && !thing.destroyCall);
    const areIdle = numIdle >= resting.length && numIdle <= resting.length + inHooks;
    ledger.check(areIdle, ONE_DEADLINE, 'an object that nobody has did not join the pool');
    const areSound = resting.every(({ isBroken }) => !isBroken);
    ledger.check(areSound, DESTROYED_ONCE, 'a broken object was kept');
  }

  private checkWaiters({ numWaiters }) {
    const { ledger } = this;
    const waiting = ledger.waiting();
    ledger.check(numWaiters === waiting.length, NO_STRANDING, 'numWaiters is wrong');
    for (const waiter of waiting) {
      const { key, deadline, controller, queuedBefore } = waiter;
      ledger.check(performance.now() < deadline, ONE_DEADLINE, 'a borrow waits past its deadline');
      ledger.check(!controller.signal.aborted, ONE_DEADLINE, 'an aborted borrow still waits');
      ledger.check(ledger.closing === 'no', NO_STRANDING, 'a borrow waits in a closed pool');
      const wasOvertaken = ledger.borrows
        .slice(queuedBefore)
        .some(
          (later) => later.key === key && later.state === 'served' && this.goesFirst(waiter, later),
        );
      ledger.check(!wasOvertaken, NO_STRANDING, 'a waiter was overtaken');
      ledger.check(!this.isStranded(key), NO_STRANDING, 'a waiter could have been served');
    }
  }

  /** Between groups of one priority, and for a group with a cap, it depends on what they hold. */
  private goesFirst(earlier: Borrow, later: Borrow) {
    if (earlier.group === later.group) return earlier.priority >= later.priority;
    return earlier.priority > later.priority && (!earlier.group || this.config.maxPerGroup < 0);
  }

  /** Whether the key may be between two attempts to create, or still waiting for one. */
  private mayBackOff(key: Key) {
    const { createBackoffMillis: millis } = this.config;
    const isRecent = ({ restedAt = Infinity }: HookCall) => restedAt + millis >= performance.now();
    return millis > 0 && this.ledger.calls.some((call) => call.key === key && isRecent(call));
  }

  private isStranded(key: Key) {
    const { ledger } = this;
    if (ledger.isPaused) return false;
    const isOwn = (item: { key: Key }) => item.key === key;
    const running = ledger.running();
    // Another key's object may be making way for one of this key's.
    const makingWay = count(running, (call) => call.hook === 'destroy' && !isOwn(call));
    const coming = count(running, (call) => isOwn(call) && call.hook !== 'destroy') + makingWay;
    const waiting = ledger.waiting().filter(isOwn);
    const servable = count(waiting, (waiter) => {
      const ofGroup = waiting.filter(({ group }) => group === waiter.group);
      return ofGroup.indexOf(waiter) < this.roomOf(waiter.group);
    });
    if (servable <= coming) return false;
    const resting = ledger.resting();
    if (resting.some(isOwn)) return true;
    // Its one attempt may be the one that waits for another key's object to go.
    if (this.mayBackOff(key) || (makingWay > 0 && this.config.createBackoffMillis > 0))
      return false;
    const slots = ledger.slots();
    if (count(slots, (other) => other === key) + makingWay >= this.capOf(key)) return false;
    return slots.length < this.maxTotal || (slots.length === this.maxTotal && resting.length > 0);
  }

  private checkEndOfLife() {
    const { ledger } = this;
    const isAwaited =
      ledger.closing === 'started' || ledger.waiting().length + ledger.pendingAdditions > 0;
    const isKeptAlive = this.timers.keepProcessAlive();
    ledger.check(isKeptAlive === isAwaited, DESTROYED_ONCE, `process kept alive: ${isKeptAlive}`);
    if (ledger.closing !== 'settled') return;
    const areDestroyed = ledger.things.every(({ destroyCall }) => destroyCall);
    ledger.check(areDestroyed, DESTROYED_ONCE, 'an object outlives the pool');
    const isDestroying = ledger.running().length > 0;
    ledger.check(isDestroying || jest.getTimerCount() === 0, DESTROYED_ONCE, 'a timer is left');
  }

  /** Each failed create has a request or a background run of its own to answer for it. */
  private checkFailedCreates() {
    const { ledger, config } = this;
    const failedCreates = count(ledger.calls, (call) => call.hook === 'create' && call.error);
    // A borrow that loses an object on its way is entitled to another try.
    const retries = count(ledger.things, (thing) => thing.destroyCall) + ledger.pausedCreates;
    const topUps = (config.minIdle ?? config.minIdlePerKey) * 3 * Math.ceil(performance.now() / 50);
    // With a back-off the attempts answer to the clock: one for each key and pause.
    const { createBackoffMillis: pause } = config;
    const keys = new Set(ledger.borrows.map(({ key }) => key)).size;
    const timed = pause > 0 ? keys * Math.floor(performance.now() / (Math.min(pause, 50) / 2)) : 0;
    const allowed = ledger.borrows.length + ledger.additions + retries + topUps + timed;
    ledger.check(failedCreates <= allowed, NO_STORM, `${failedCreates} creates have failed`);
  }

  private checkErrorsWereReported() {
    const { ledger } = this;
    const thrown = ledger.calls.filter((call) => call.error && !ledger.isOutlived(call));
    for (const error of [...thrown.map((call) => call.error), ...ledger.listenerErrors]) {
      ledger.check(ledger.reportedErrors.has(error), NO_STRAY, `${error} became no event`);
    }
  }
}
