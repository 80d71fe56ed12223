import { types } from 'node:util';
import type { PooledObjectHooks } from '../interfaces/pooled-object-factory.interface.js';
import { noop } from '../utils/promises.js';
import { AddedListeners, ADDS_LISTENER, REMOVES_LISTENER } from './added-listeners.js';
import { watchChunks } from './watch-chunks.js';

/** Reading this property of a handle gives the `LeaseHandle` behind it. */
export const HANDLE = Symbol.for('nestjs-pool:handle');

/** What a handle needs of its lease. */
interface HandleLease {
  readonly isOpen: boolean;
  readonly tracksUse: boolean;
  assertOpen(): void;
  touch(): void;
  recordUse(): void;
  invalidateAfter(closing: unknown): Promise<void>;
}

export type Send = (args: unknown[]) => unknown;

type Method = (...args: unknown[]) => unknown;

/** A subclass may be lazy, as query builders are, and then watching it would run it. */
function isNativePromise(value: unknown): value is Promise<unknown> {
  return (
    typeof value === 'object' && types.isPromise(value) && value.constructor.name === 'Promise'
  );
}

/** The traps of a proxy that stands in for a pooled object until its lease ends. */
export class LeaseHandle<T extends object> implements ProxyHandler<T> {
  readonly proxy: T;
  /** Hears of work that is still running when the call that began it returns. */
  pendingWork: { holdUntil(work: Promise<unknown>): void } | undefined = undefined;
  /** Throws to refuse a method call. */
  beforeCall: (() => void) | undefined = undefined;
  /** Decides when and whether each method call reaches the object. `send` makes the call. */
  aroundCall: ((name: PropertyKey, args: unknown[], send: Send) => unknown) | undefined = undefined;
  private listeners: AddedListeners | undefined = undefined;

  constructor(
    private readonly lease: HandleLease,
    private readonly object: T,
    private readonly hooks: PooledObjectHooks<T>,
  ) {
    // An empty target frees the traps from the rules for frozen objects, and is all that a log shows.
    this.proxy = new Proxy((typeof object === 'function' ? noop.bind(undefined) : {}) as T, this);
  }

  get openObject(): T {
    this.lease.assertOpen();
    return this.object;
  }

  /** Called once, as the lease ends. Returns `false` if the object must not be lent again. */
  end(): boolean {
    return this.removeListeners();
  }

  /** Returns `false` if the object refused to let go of one. */
  removeListeners(): boolean {
    try {
      this.listeners?.remove();
      return true;
    } catch {
      return false;
    }
  }

  get(_target: T, name: PropertyKey): unknown {
    if (name === HANDLE) return this;
    if (!this.lease.isOpen) return this.getAfterEnd(name);
    const value: unknown = Reflect.get(this.object, name);
    if (typeof value !== 'function' || name === 'constructor')
      return value === this.object ? this.proxy : value;
    // A proxy rather than a closure, as some methods have properties or are classes.
    return new Proxy(value as Method, {
      apply: (method, _self, args) => this.call(name, method, args),
    });
  }

  apply(_target: T, _self: unknown, args: unknown[]): unknown {
    return this.call('', this.object as Method, args);
  }

  set(_target: T, name: PropertyKey, value: unknown): boolean {
    return Reflect.set(this.openObject, name, value);
  }

  has(_target: T, name: PropertyKey): boolean {
    return Reflect.has(this.object, name);
  }

  defineProperty(_target: T, name: PropertyKey, descriptor: PropertyDescriptor): boolean {
    return Reflect.defineProperty(this.openObject, name, descriptor);
  }

  deleteProperty(_target: T, name: PropertyKey): boolean {
    return Reflect.deleteProperty(this.openObject, name);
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

  /** A dead handle can still be awaited and type-checked. It runs none of the object's getters. */
  private getAfterEnd(name: PropertyKey): unknown {
    if (name === 'constructor') return this.object.constructor;
    if (name === 'then' || !(name in this.object) || name === Symbol.toStringTag) return undefined;
    for (let owner: object | null = this.object; owner; owner = Reflect.getPrototypeOf(owner)) {
      const value: unknown = Reflect.getOwnPropertyDescriptor(owner, name)?.value;
      if (typeof value === 'function')
        return (...args: unknown[]) => this.call(name, value as Method, args);
    }
    return this.lease.assertOpen();
  }

  private call(name: PropertyKey, method: Method, args: unknown[]): unknown {
    const { lease } = this;
    if (REMOVES_LISTENER.has(name)) {
      // Clean-up often runs after the lease has ended, when there is nothing left to remove.
      if (!lease.isOpen) return this.proxy;
      if (name === 'removeAllListeners') return (this.listeners?.remove(args[0]), this.proxy);
      this.listeners?.forget(args);
    }
    lease.assertOpen();
    this.beforeCall?.();
    if (lease.tracksUse) lease.recordUse();
    if (this.hooks.closeMethods?.includes(name as keyof T)) return this.close(method, args);

    const result = this.aroundCall
      ? this.aroundCall(name, args, (given) => Reflect.apply(method, this.object, given))
      : Reflect.apply(method, this.object, args);
    if (ADDS_LISTENER.has(name))
      (this.listeners ??= new AddedListeners(this.object)).record(name, args);
    if (result === this.object) return this.proxy;
    if (isNativePromise(result)) this.pendingWork?.holdUntil(result);
    if (lease.tracksUse) this.trackChunks(result);
    return result;
  }

  private close(method: Method, args: unknown[]): unknown {
    let result: unknown;
    try {
      result = Reflect.apply(method, this.object, args);
      return result === this.object ? this.proxy : result;
    } finally {
      void this.lease.invalidateAfter(result);
    }
  }

  private trackChunks(result: unknown): void {
    const watch = (source: unknown) => watchChunks(source, () => this.lease.touch(), this.object);
    if (isNativePromise(result)) result.then(watch, noop);
    else watch(result);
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
