import type { PoolEvents, PoolListener } from '../interfaces/pool-events.interface.js';
import { detached } from '../utils/detached.js';
import { isThenable } from '../utils/promises.js';

type Listeners = { [Event in keyof PoolEvents]: readonly PoolListener<Event>[] | undefined };

/** Unlike `EventEmitter`, it lets no listener's failure into the pool. */
export class PoolEmitter {
  /** `undefined` for an event that nobody hears, so that hot paths can skip building it. */
  readonly listeners: Listeners = {
    create: undefined,
    destroy: undefined,
    borrow: undefined,
    return: undefined,
    wait: undefined,
    timeout: undefined,
    reject: undefined,
    suspect: undefined,
    abandoned: undefined,
    revoked: undefined,
    cancel: undefined,
    reconfigure: undefined,
    pause: undefined,
    resume: undefined,
    factoryError: undefined,
    listenerError: undefined,
  };

  on<Event extends keyof PoolEvents>(event: Event, listener: PoolListener<Event>): void {
    const all: unknown = [...(this.listeners[event] ?? []), listener];
    this.listeners[event] = all as Listeners[Event];
  }

  off<Event extends keyof PoolEvents>(event: Event, listener: PoolListener<Event>): void {
    const others = this.listeners[event]?.filter((other) => other !== listener);
    this.listeners[event] = (others?.length ? others : undefined) as Listeners[Event];
  }

  emit<Event extends keyof PoolEvents>(event: Event, payload: PoolEvents[Event]): void {
    if (this.listeners[event]) detached(() => this.emitInContext(event, payload));
  }

  emitInContext<Event extends keyof PoolEvents>(event: Event, payload: PoolEvents[Event]): void {
    for (const listener of this.listeners[event] ?? []) this.guard(event, () => listener(payload));
  }

  /** Runs a user's callback for `event`, and turns its failure into a `listenerError`. */
  guard(event: keyof PoolEvents, callback: () => unknown): void {
    const report = (error: unknown) => {
      if (event !== 'listenerError') this.emit('listenerError', { event, error });
    };
    try {
      const result = callback();
      if (isThenable(result)) result.then(undefined, report);
    } catch (error) {
      report(error);
    }
  }
}
