import { AsyncResource } from 'node:async_hooks';
import type { Method } from '../factory/close-methods.js';

interface Registration {
  readonly adder: PropertyKey;
  readonly listener: unknown;
  /** What the object was given: the event, the listener's wrapper and any options. */
  readonly args: unknown[];
}

type TargetOptions = boolean | { once?: boolean; capture?: boolean } | undefined;

const LAST_EVENTS: unknown[] = ['error', 'end', 'close', 'exit'];

function firesOnce(adder: PropertyKey, options: unknown): boolean {
  if (adder === 'addEventListener') return !!(options as { once?: boolean } | undefined)?.once;
  return adder === 'once' || adder === 'prependOnceListener';
}

function captures(options: unknown): boolean {
  const given = options as TargetOptions;
  return !!(typeof given === 'object' ? given?.capture : given);
}

/** The listeners that one holder has put on an object, and the way to take them off again. */
export class AddedListeners {
  private added: Registration[] = [];
  private hasEnded = false;

  constructor(private readonly object: object) {}

  /** Adds a listener that runs in the caller's async context, whoever emits. */
  add(adder: PropertyKey, method: Method, args: unknown[]): unknown {
    // An EventTarget ignores a listener that it has already, but would not know it in a new wrapper.
    const known = adder === 'addEventListener' ? this.find(args, true) : undefined;
    if (known) return Reflect.apply(method, this.object, known.args);

    const listener = args[1];
    const registration = { adder, listener, args };
    if (typeof listener === 'function') {
      const onFire = firesOnce(adder, args[2]) ? () => this.forget(registration) : undefined;
      args[1] = inCurrentContext(listener as Method, onFire, () => this.hasEnded);
    }
    const result = Reflect.apply(method, this.object, args);
    this.added.push(registration);
    return result;
  }

  /** The holder removes one listener, which the object knows only by its wrapper. */
  remove(remover: PropertyKey, method: Method, args: unknown[]): unknown {
    const registration = this.find(args, remover === 'removeEventListener');
    if (registration) {
      this.forget(registration);
      args[1] = registration.args[1];
    }
    return Reflect.apply(method, this.object, args);
  }

  /** Removes the holder's listeners for one event, or for all. The factory's own stay. */
  removeAll(event?: unknown): void {
    const methods = this.object as Partial<Record<string, Method>>;
    const all = this.added;
    this.added = all.filter(({ args }) => event !== undefined && args[0] !== event);
    for (const { adder, args } of all) {
      if (event !== undefined && args[0] !== event) continue;
      if (adder === 'addEventListener') methods.removeEventListener?.(...args);
      else (methods.removeListener ?? methods.off)?.call(this.object, args[0], args[1]);
    }
  }

  /** The holder of an object that is being destroyed may be waiting to hear of just that. */
  keepOnlyLastEvents(): void {
    this.hasEnded = true;
    for (const event of new Set(this.added.map(({ args }) => args[0]))) {
      if (!LAST_EVENTS.includes(event)) this.removeAll(event);
    }
  }

  private find([event, given, options]: unknown[], isTarget: boolean): Registration | undefined {
    return this.added.findLast(
      ({ listener, args }) =>
        args[0] === event &&
        (listener === given || args[1] === given) &&
        (!isTarget || captures(args[2]) === captures(options)),
    );
  }

  private forget(registration: Registration): void {
    const index = this.added.indexOf(registration);
    if (index >= 0) this.added.splice(index, 1);
  }
}

function inCurrentContext(
  listener: Method,
  onFire: (() => void) | undefined,
  hasEnded: () => boolean,
): Method {
  const context = new AsyncResource('nestjs-pool');
  function wrapper(this: unknown, ...args: unknown[]) {
    onFire?.();
    try {
      return context.runInAsyncScope(listener, this, ...args);
    } catch (error) {
      // It is bound to fail if it uses its dead handle, and nothing would catch that.
      if (hasEnded() && (error as { code?: unknown } | undefined)?.code === 'LEASE_ENDED')
        return undefined;
      throw error;
    }
  }
  // Node's emitters show and match a wrapper by this property.
  wrapper.listener = listener;
  return wrapper;
}
