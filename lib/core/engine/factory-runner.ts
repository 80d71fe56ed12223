import type { EngineConfig } from '../config/resolved-config.interface.js';
import { orInfinity } from '../config/value-types.js';
import type {
  CreateContext,
  DestroyReason,
  KeyedCreateContext,
  KeyedPooledObjectFactory,
} from '../interfaces/pooled-object-factory.interface.js';
import { Deadlines } from '../utils/deadlines.js';
import { detached } from '../utils/detached.js';
import { DONE, isThenable, noop } from '../utils/promises.js';
import type { PoolEmitter } from './events.js';
import type { Slot } from './slots.js';

export type Step = 'activate' | 'validate' | 'passivate';

type CreateListener<T> = Omit<CreateContext, 'signal'> & { onLate: (object: T) => void };
type Occasion = 'create' | 'lend' | 'testAndLend' | 'return' | 'reset' | 'test' | 'probe';

export interface Failure {
  hook: Step | 'create';
  error: unknown;
}

/** `undefined` is success. It is a promise, which never rejects, only if a hook returned one. */
export type Outcome = Failure | undefined | Promise<Failure | undefined>;

const CONTROLLER = Symbol('controller');
/** Making a signal is a large part of the pool's work for a create, and many factories never read it. */
const LAZY_SIGNAL = {
  configurable: true,
  enumerable: true,
  get(this: { [CONTROLLER]: AbortController }) {
    return this[CONTROLLER].signal;
  },
  set(this: object, value: AbortSignal) {
    Object.defineProperty(this, 'signal', { value, enumerable: true, writable: true });
  },
};

/** What a hook that outlives its time limit fails with. */
export class HookTimeoutError extends Error {}

/** Bounds the promises that hooks return. */
class TimeLimit {
  millis = Infinity;
  private readonly deadlines = new Deadlines();
  private closing: Error | undefined;

  constructor(private readonly option: string) {}

  /** `result` settles as `work` does, unless time is up or `cancel` is called. Both call `onGiveUp`. */
  race<Result>(hook: string, work: PromiseLike<Result>, onGiveUp: (error: unknown) => void = noop) {
    const { deadlines, millis, option } = this;
    let cancel!: (error: unknown) => void;
    const result = new Promise<Result>((resolve, reject) => {
      const deadline = deadlines.start(millis, () => {
        const message = `${hook}() did not finish within ${option} (${millis} ms)`;
        cancel(this.closing ?? new HookTimeoutError(message));
      });
      const fail = (error: unknown) => (deadlines.cancel(deadline), reject(error));
      cancel = (error) => (fail(error), onGiveUp(error));
      Promise.resolve(work).then((value) => (deadlines.cancel(deadline), resolve(value)), fail);
    });
    if (this.closing) this.giveUp(this.closing);
    return { result, cancel };
  }

  /** Stops waiting for every hook, including one that is calling this and has yet to return. */
  giveUp(closing: Error): void {
    this.closing = closing;
    detached(() => this.deadlines.expireUntil(Infinity));
  }
}

/** Calls the factory's hooks: in no borrower's context, within their limits, and reporting failures. */
export class FactoryRunner<T extends object> {
  readonly createLimit = new TimeLimit('createTimeoutMillis');
  readonly hookLimit = new TimeLimit('hookTimeoutMillis');
  private readonly destroyLimit = new TimeLimit('hookTimeoutMillis');
  /** The hooks of each occasion, without those that are off or that the factory lacks. */
  steps!: Record<Occasion, readonly Step[]>;

  constructor(
    private hooks: KeyedPooledObjectFactory<T>,
    private readonly events: PoolEmitter,
  ) {}

  get factory(): KeyedPooledObjectFactory<T> {
    return this.hooks;
  }

  /** The new one must have the same hooks. */
  replaceFactory(factory: KeyedPooledObjectFactory<T>): void {
    this.hooks = factory;
  }

  configure(config: EngineConfig): void {
    const plan = (...steps: (Step | false)[]) =>
      steps.filter((step): step is Step => step && !!this.factory[step]);
    this.createLimit.millis = orInfinity(config.createTimeoutMillis);
    this.hookLimit.millis = this.destroyLimit.millis = orInfinity(config.hookTimeoutMillis);
    this.steps = {
      create: plan(config.testOnCreate && 'validate'),
      lend: plan('activate'),
      testAndLend: plan('activate', 'validate'),
      return: plan(config.testOnReturn && 'validate', 'passivate'),
      reset: plan('passivate'),
      test: this.factory.validate ? plan('activate', 'validate', 'passivate') : [],
      probe: plan(!!this.factory.validate && 'activate', 'validate', 'passivate'),
    };
  }

  /** If the pool gives up on it, its signal aborts, and an object that comes later goes to `onLate`. */
  create(key: string | undefined, { invalidate, retire, onLate }: CreateListener<T>) {
    const controller = new AbortController();
    const context = { invalidate, retire, [CONTROLLER]: controller };
    if (key !== undefined) Object.assign(context, { key });
    Object.defineProperty(context, 'signal', LAZY_SIGNAL);
    let work: Promise<T>;
    try {
      work = Promise.resolve(this.factory.create(context as unknown as KeyedCreateContext));
    } catch (error) {
      work = Promise.reject(error);
    }
    return this.createLimit.race('create', work, (error) => {
      if (!controller.signal.aborted) work.then(onLate, noop);
      controller.abort(error);
    });
  }

  /** Runs `steps` in order, until one fails or the object is retired. Never throws. */
  run(slot: Slot<T>, steps: readonly Step[]): Outcome {
    return steps.length === 0 ? undefined : detached(() => this.runFrom(slot, steps, 0));
  }

  /** `closing` is the result of the object's own close method, which may finish first. Never rejects. */
  async destroy(object: T, key: string | undefined, reason: DestroyReason, closing?: unknown) {
    if (isThenable(closing)) await this.destroyLimit.race('close', closing).result.catch(noop);
    try {
      const result = this.factory.destroy?.(object, reason);
      // Awaited even when synchronous, so that a run of destroys cannot recurse through dispatch.
      await (isThenable(result) ? this.destroyLimit.race('destroy', result).result : DONE);
    } catch (error) {
      await DONE;
      this.events.emit('factoryError', { key, hook: 'destroy', error });
    }
  }

  private runFrom(slot: Slot<T>, steps: readonly Step[], start: number): Outcome {
    for (let index = start; index < steps.length && !slot.retiredAs; index++) {
      const hook = steps[index]!;
      try {
        const result = this.factory[hook]!(slot.object);
        if (isThenable(result)) {
          return this.hookLimit.race(hook, result).result.then(
            (value) => verdict(hook, value) ?? this.runFrom(slot, steps, index + 1),
            (error: unknown) => this.threw(slot, hook, error),
          );
        }
        const failure = verdict(hook, result);
        if (failure) return failure;
      } catch (error) {
        return this.threw(slot, hook, error);
      }
    }
    return undefined;
  }

  threw({ partition }: Slot<T>, hook: Failure['hook'], error: unknown): Failure {
    this.events.emit('factoryError', { key: partition.key, hook, error });
    return { hook, error };
  }
}

function verdict(hook: Step, result: unknown): Failure | undefined {
  if (hook !== 'validate' || result) return undefined;
  return { hook, error: new Error(`validate() returned ${String(result)}`) };
}
