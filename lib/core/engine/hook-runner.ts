import { detached } from '../utils/detached.js';
import { isThenable } from '../utils/promises.js';
import type { PoolEngine } from './pool-engine.js';
import type { PoolEntry } from './pool-entry.js';
import { TimeLimit } from './time-limit.js';

export type Step = 'activate' | 'validate' | 'passivate';

export interface Failure {
  hook: Step;
  error: unknown;
}

/** `undefined` is success. It is a promise, which never rejects, only if a hook returned one. */
type Outcome = Failure | undefined | Promise<Failure | undefined>;

/** Runs the hooks between create and destroy: detached, time-limited and without ever throwing. */
export class HookRunner<T extends object> {
  readonly limit: TimeLimit;

  constructor(private readonly engine: PoolEngine<T>) {
    this.limit = new TimeLimit(engine.config.hookTimeoutMillis, 'hookTimeoutMillis');
  }

  /** Keeps the steps that are asked for and that the factory has a hook for. */
  plan(...steps: (Step | false)[]): readonly Step[] {
    return steps.filter((step): step is Step => step && !!this.engine.factory[step]);
  }

  /** Runs `steps` in order, until one fails or the object is doomed. */
  run(entry: PoolEntry<T>, steps: readonly Step[]): Outcome {
    return steps.length === 0 ? undefined : this.runDetached(entry, steps);
  }

  private runDetached(entry: PoolEntry<T>, steps: readonly Step[]): Outcome {
    return detached(() => this.runFrom(entry, steps, 0));
  }

  private runFrom(entry: PoolEntry<T>, steps: readonly Step[], start: number): Outcome {
    for (let index = start; index < steps.length && !entry.doom; index++) {
      const hook = steps[index]!;
      try {
        const result = this.engine.factory[hook]!(entry.object);
        if (isThenable(result)) {
          return this.limit.race(hook, result).then(
            (value) => verdict(hook, value) ?? this.runFrom(entry, steps, index + 1),
            (error: unknown) => this.threw(entry, hook, error),
          );
        }
        const failure = verdict(hook, result);
        if (failure) return failure;
      } catch (error) {
        return this.threw(entry, hook, error);
      }
    }
    return undefined;
  }

  private threw({ partition }: PoolEntry<T>, hook: Step, error: unknown): Failure {
    this.engine.events.emit('factoryError', { key: partition.key, hook, error });
    return { hook, error };
  }
}

function verdict(hook: Step, result: unknown): Failure | undefined {
  if (hook !== 'validate' || result) return undefined;
  return { hook, error: new Error(`validate() returned ${String(result)}`) };
}
