import type { Method } from '../factory/close-methods.js';
import type { MethodFacts } from './method-table.js';

/** The most methods that a handle remembers, since a getter may make a new one for each read. */
const MAX_REMEMBERED = 32;

/**
 * One method as one handle gives it out: a proxy, so that it keeps its name, length and properties,
 * and can be a class. Each links to the one before, as a lease uses too few to be worth a map.
 */
export class GuardedMethod implements ProxyHandler<Method> {
  readonly proxy: Method;
  private readonly previous: GuardedMethod | undefined;
  readonly count: number;

  constructor(
    private readonly handle: { call(guarded: GuardedMethod, args: unknown[]): unknown },
    readonly method: Method,
    readonly facts: MethodFacts,
    previous: GuardedMethod | undefined,
  ) {
    this.previous = previous && previous.count < MAX_REMEMBERED ? previous : undefined;
    this.count = (this.previous?.count ?? 0) + 1;
    this.proxy = new Proxy(method, this);
  }

  apply(_method: Method, _self: unknown, args: unknown[]): unknown {
    return this.handle.call(this, args);
  }

  find(name: PropertyKey, method: Method): GuardedMethod | undefined {
    const isSame = this.method === method && this.facts.name === name;
    return isSame ? this : this.previous?.find(name, method);
  }

  methodBehind(value: unknown): Method | undefined {
    return this.proxy === value ? this.method : this.previous?.methodBehind(value);
  }
}
