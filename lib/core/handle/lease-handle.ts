import { types } from 'node:util';
import type { Method } from '../factory/close-methods.js';
import type { PooledObjectHooks } from '../interfaces/pooled-object-factory.interface.js';
import { noop } from '../utils/promises.js';
import { AddedListeners } from './added-listeners.js';
import { Assignments, findProperty } from './assignments.js';
import { GuardedMethod } from './guarded-method.js';
import { type MethodFacts, MethodTable } from './method-table.js';
import { callbackIndex, PendingCallbacks } from './pending-callbacks.js';
import { refuseCall, warnOfLostCall } from './refuse-call.js';
import { watchChunks } from './watch-chunks.js';

/** Reading this property of a handle gives the `LeaseHandle` behind it. */
export const HANDLE = Symbol.for('nestjs-pool:handle');

/** What a handle needs of its lease. */
interface HandleLease {
  readonly isOpen: boolean;
  readonly tracksUse: boolean;
  readonly signal: AbortSignal;
  assertOpen(): void;
  touch(): void;
  recordUse(): void;
  reportError(error: unknown): void;
  invalidateAfter(closing: unknown): Promise<void>;
}

/** Hears of work that is still running when the call that began it returns. */
interface PendingWork {
  holdUntil(work: Promise<unknown>): void;
}

/** An empty target frees the traps from the rules for frozen objects, and is all that a log shows. */
const emptyTarget = (object: object) => (typeof object === 'function' ? noop.bind(undefined) : {});

/** A subclass may be lazy, as query builders are, and then watching it would run it. */
function isNativePromise(value: unknown): value is Promise<unknown> {
  if (typeof value !== 'object' || value === null) return false;
  if (Object.getPrototypeOf(value) === Promise.prototype) return true;
  // One from another realm, as under jest.
  return 'then' in value && types.isPromise(value) && value.constructor.name === 'Promise';
}

/** The traps of a proxy that stands in for a pooled object until its lease ends. */
export class LeaseHandle<T extends object> implements ProxyHandler<T> {
  readonly proxy: T;
  private workListener: PendingWork | undefined = undefined;
  private lastGuarded: GuardedMethod | undefined = undefined;
  private listeners: AddedListeners | undefined = undefined;
  private callbacks: PendingCallbacks | undefined = undefined;
  private assignments: Assignments | undefined = undefined;
  private isClosedByHolder = false;
  private hasWarned = false;

  constructor(
    private readonly lease: HandleLease,
    private readonly object: T,
    private readonly hooks: PooledObjectHooks<T>,
  ) {
    this.proxy = new Proxy(emptyTarget(object) as T, this);
  }

  get pendingWork(): PendingWork | undefined {
    return this.workListener;
  }

  reportWorkTo(listener: PendingWork): void {
    this.workListener = listener;
  }

  get openObject(): T {
    this.lease.assertOpen();
    return this.object;
  }

  /** Called once, as the lease ends. Returns `false` if the object must not be lent again. */
  end(isDestroyed: boolean): boolean {
    this.callbacks?.failIfRevoked(this.lease);
    try {
      const isRestored = this.assignments?.undo() ?? true;
      if (isDestroyed) this.listeners?.keepOnlyLastEvents();
      else this.listeners?.removeAll();
      return isRestored && !this.isInMidCall();
    } catch {
      return false;
    }
  }

  get(_target: T, name: PropertyKey): unknown {
    if (name === HANDLE) return this;
    if (!this.lease.isOpen) return this.getAfterEnd(name);
    const value: unknown = this.object[name as keyof T];
    if (typeof value !== 'function' || name === 'constructor')
      return value === this.object ? this.proxy : value;
    return this.guard(name, value as Method).proxy;
  }

  apply(_target: T, _self: unknown, args: unknown[]): unknown {
    return this.call(this.guard('', this.object as Method), args);
  }

  set(_target: T, name: PropertyKey, given: unknown): boolean {
    if (this.assignments?.wasUndone(name)) return true;
    const value = this.unguard(given);
    return Reflect.set(this.objectToChange(name, value), name, value);
  }

  has(_target: T, name: PropertyKey): boolean {
    return Reflect.has(this.object, name);
  }

  defineProperty(_target: T, name: PropertyKey, descriptor: PropertyDescriptor): boolean {
    return Reflect.defineProperty(this.objectToChange(name), name, descriptor);
  }

  deleteProperty(_target: T, name: PropertyKey): boolean {
    if (this.assignments?.wasUndone(name)) return true;
    return Reflect.deleteProperty(this.objectToChange(name), name);
  }

  ownKeys(): (string | symbol)[] {
    return this.lease.isOpen ? Reflect.ownKeys(this.object) : [];
  }

  getOwnPropertyDescriptor(_target: T, name: PropertyKey): PropertyDescriptor | undefined {
    const descriptor = this.lease.isOpen
      ? Reflect.getOwnPropertyDescriptor(this.object, name)
      : undefined;
    return descriptor && { ...descriptor, configurable: true };
  }

  getPrototypeOf(): object | null {
    return Reflect.getPrototypeOf(this.object);
  }

  /** Every method call through the handle comes here. */
  call(guarded: GuardedMethod, args: unknown[]): unknown {
    const { lease } = this;
    const { facts } = guarded;
    if (!lease.isOpen) return this.callAfterEnd(facts, args);
    if (lease.tracksUse) lease.recordUse();
    const result =
      facts.role === 'call' ? this.callOrdinary(guarded, args) : this.callSpecial(guarded, args);
    return result === this.object ? this.proxy : result;
  }

  private callOrdinary(guarded: GuardedMethod, args: unknown[]): unknown {
    const index = callbackIndex(args);
    const result = index < 0 ? this.send(guarded, args) : this.routeCallback(guarded, args, index);
    if (this.pendingWork && isNativePromise(result)) this.pendingWork.holdUntil(result);
    if (this.lease.tracksUse && result !== this.object) this.trackChunks(result);
    return result;
  }

  private callSpecial({ method, facts }: GuardedMethod, args: unknown[]): unknown {
    if (facts.role === 'close') return this.close(method, facts, args);
    const listeners = (this.listeners ??= new AddedListeners(this.object));
    if (facts.role === 'addListener') return listeners.add(facts.name, method, args);
    if (facts.role === 'removeListener') return listeners.remove(facts.name, method, args);
    listeners.removeAll(args[0]);
    return this.object;
  }

  private routeCallback(guarded: GuardedMethod, args: unknown[], index: number): unknown {
    const takesCallback = guarded.facts.takesCallback(args);
    if (takesCallback === 'no') {
      if (this.callbacks) args[index] = this.callbacks.wrapperOf(args[index] as Method);
      return this.send(guarded, args);
    }
    this.callbacks ??= new PendingCallbacks((error) => this.report(error));
    const call = this.callbacks.watch(guarded.facts, args, index, takesCallback === 'maybe');
    try {
      const result = this.send(guarded, args);
      const completion = call.returned(result);
      if (completion) this.pendingWork?.holdUntil(completion);
      return result;
    } finally {
      call.dismiss();
    }
  }

  private send({ method, facts }: GuardedMethod, args: unknown[]): unknown {
    let result: unknown;
    try {
      result = Reflect.apply(method, this.object, args);
    } catch (error) {
      this.report(error);
      throw error;
    }
    if (isNativePromise(result)) {
      facts.hasReturnedPromise = true;
      if (this.hooks.retireOn) this.reportRejection(result);
    }
    return result;
  }

  private close(method: Method, facts: MethodFacts, args: unknown[]): unknown {
    let result: unknown;
    this.isClosedByHolder = true;
    try {
      result = Reflect.apply(method, this.object, args);
      if (isNativePromise(result)) facts.hasReturnedPromise = true;
      return result;
    } finally {
      void this.lease.invalidateAfter(result);
    }
  }

  private report(error: unknown): void {
    if (this.hooks.retireOn) this.lease.reportError(error);
  }

  private reportRejection(result: Promise<unknown>): void {
    result.then(undefined, (error: unknown) => this.lease.reportError(error));
  }

  private trackChunks(result: unknown): void {
    const watch = (source: unknown) => watchChunks(source, () => this.lease.touch(), this.object);
    if (isNativePromise(result)) result.then(watch, noop);
    else watch(result);
  }

  /** A factory that names its callbacks and resets its objects deals with running calls itself. */
  private isInMidCall(): boolean {
    if (!this.callbacks?.pending.size) return false;
    return !this.hooks.callbackMethods || !this.hooks.passivate;
  }

  private guard(name: PropertyKey, method: Method): GuardedMethod {
    const last = this.lastGuarded;
    const known = last?.find(name, method);
    if (known) return known;
    return (this.lastGuarded = new GuardedMethod(this, method, this.factsOf(name, method), last));
  }

  /** What a holder read from the handle and now puts back must not tie the object to this lease. */
  private unguard(value: unknown): unknown {
    return value === this.proxy ? this.object : (this.lastGuarded?.methodBehind(value) ?? value);
  }

  private factsOf(name: PropertyKey, method: Method): MethodFacts {
    return MethodTable.of(this.hooks).get(name, this.object, method);
  }

  private objectToChange(name: PropertyKey, value?: unknown): T {
    const object = this.openObject;
    (this.assignments ??= new Assignments(object, this.proxy)).record(name, value);
    return object;
  }

  /** A dead handle can still be awaited and type-checked. It runs none of the object's getters. */
  private getAfterEnd(name: PropertyKey): unknown {
    if (name === 'constructor') return this.object.constructor;
    if (name === 'then' || !(name in this.object) || name === Symbol.toStringTag) return undefined;
    const value: unknown = findProperty(this.object, name)?.value;
    if (typeof value !== 'function') return this.lease.assertOpen();
    if (this.buildsOnDeadObject(name)) return value.bind(this.object);
    const facts = this.factsOf(name, value as Method);
    return (...args: unknown[]) => this.callAfterEnd(facts, args);
  }

  /** Nobody else will get a revoked object, and what is built on it fails as it would without a pool. */
  private buildsOnDeadObject(name: PropertyKey): boolean {
    return !!this.hooks.builderMethods?.includes(name as keyof T) && this.lease.signal.aborted;
  }

  private callAfterEnd(facts: MethodFacts, args: unknown[]): unknown {
    // Clean-up often runs after the lease has ended, when there is nothing left to remove or close.
    if (facts.role === 'removeListener' || facts.role === 'removeAllListeners') return this.proxy;
    try {
      return this.lease.assertOpen();
    } catch (error) {
      const isClosed =
        facts.role === 'close' && (this.isClosedByHolder || this.lease.signal.aborted);
      if (!isClosed || facts.returnsPromise(args)) return this.refuse(facts, args, error);
      const index = callbackIndex(args);
      if (index >= 0) process.nextTick(args[index] as Method, error);
      return undefined;
    }
  }

  private refuse(facts: MethodFacts, args: unknown[], error: unknown): unknown {
    return refuseCall(facts, args, error, () => {
      // Once is enough, as the call may come from an interval.
      if (!this.hasWarned) warnOfLostCall(facts, error);
      this.hasWarned = true;
    });
  }
}

export function handleBehind<T extends object>(value: T): LeaseHandle<T> | undefined {
  return (value as { [HANDLE]?: LeaseHandle<T> })[HANDLE];
}

/** Gives the raw object behind a handle. Nothing guards it, so do not keep it past the lease. */
export function unwrap<T extends object>(handle: T): T {
  return handleBehind(handle)?.openObject ?? handle;
}

/** Ties a handle that follows the current call to the lease that this call holds now. */
export function pinHandle<T extends object>(handle: T): T {
  return handleBehind(handle)?.proxy ?? handle;
}
