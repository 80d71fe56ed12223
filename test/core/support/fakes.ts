import {
  type AbandonedConfig,
  type CreateContext,
  GenericKeyedObjectPool,
  type GenericKeyedObjectPoolConfig,
  GenericObjectPool,
  type GenericObjectPoolConfig,
  type PoolConfigError,
  type PoolEvents,
} from 'nestjs-pool/core';
import { settle } from './clock.js';

export type Hook = 'create' | 'destroy' | 'validate' | 'activate' | 'passivate';

export class Fake {
  isBroken = false;
  isDirty = false;
  readonly destroyedAs: string[] = [];

  constructor(
    readonly id: number,
    readonly key: string | undefined,
    readonly context: CreateContext,
  ) {}

  ping() {
    return this.id;
  }
}

export const failure = new Error('the backend is down');
export const fail = () => Promise.reject(failure);
export const hang = () => new Promise<never>(() => {});
export const take = (millis: number) => () => new Promise((done) => setTimeout(done, millis));

/** Its hooks are synchronous and succeed, until a test puts something before them. */
export class FakeFactory {
  readonly made: Fake[] = [];
  readonly calls: string[] = [];
  /** Runs first in every call of that hook, which waits for it and fails with it. */
  readonly before: Partial<Record<Hook, (subject) => unknown>> = {};
  /** The most objects that have existed at once. */
  peak = 0;

  get alive() {
    return this.made.filter(({ destroyedAs }) => destroyedAs.length === 0);
  }

  count(hook: Hook) {
    return this.calls.filter((call) => call.startsWith(hook)).length;
  }

  beforeNext(hook: Hook, first: (subject) => unknown) {
    this.before[hook] = (subject) => (delete this.before[hook], first(subject));
  }

  /** Holds up the next call of a hook, until the returned function is called. */
  pauseNext(hook: Hook) {
    let resume: (outcome: unknown) => void;
    const paused = new Promise((resolve) => (resume = resolve));
    this.beforeNext(hook, () => paused);
    return (outcome?: () => unknown) => (resume(outcome?.()), settle());
  }

  create(context) {
    return this.run('create', context, () => {
      this.made.push(new Fake(this.made.length + 1, context.key, context));
      this.peak = Math.max(this.peak, this.alive.length);
      return this.made.at(-1)!;
    });
  }

  destroy(fake: Fake, reason: string) {
    return this.run('destroy', fake, () => fake.destroyedAs.push(reason));
  }

  validate(fake: Fake) {
    return this.run('validate', fake, () => !fake.isBroken);
  }

  activate(fake: Fake) {
    return this.run('activate', fake, () => {});
  }

  passivate(fake: Fake) {
    return this.run('passivate', fake, () => (fake.isDirty = false));
  }

  private run<Result>(hook: Hook, subject, act: () => Result): Result | Promise<Result> {
    this.calls.push(hook === 'create' ? hook : `${hook} ${subject.id}`);
    const first = this.before[hook]?.(subject);
    return first instanceof Promise ? first.then(act) : act();
  }
}

function build<Pool, Config>(
  Pool: new (factory: FakeFactory, config, abandoned, context) => Pool,
  config: Config,
  abandoned: AbandonedConfig | undefined,
) {
  const factory = new FakeFactory();
  const log: string[] = [];
  const defaults = { abandoned: { logWriter: { write: (text) => log.push(text) } } };
  return { pool: new Pool(factory, config, abandoned, { name: 'db', defaults }), factory, log };
}

export const plainPool = (config?: GenericObjectPoolConfig, abandoned?: AbandonedConfig) =>
  build(GenericObjectPool<Fake>, config, abandoned);

export const keyedPool = (config?: GenericKeyedObjectPoolConfig, abandoned?: AbandonedConfig) =>
  build(GenericKeyedObjectPool<Fake>, config, abandoned);

/** Shows how a promise stands, without waiting for it. */
export function watch<Value>(promise: Promise<Value>) {
  const outcome: { isPending: boolean; result?: Value; error? } = { isPending: true };
  promise.then(
    (result) => Object.assign(outcome, { isPending: false, result }),
    (error) => Object.assign(outcome, { isPending: false, error }),
  );
  return outcome;
}

/** Collects the payloads of an event. */
export function heard<Event extends keyof PoolEvents>(pool, event: Event) {
  const payloads: PoolEvents[Event][] = [];
  pool.on(event, (payload) => payloads.push(payload));
  return payloads;
}

export const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));

export function thrownBy(act: () => unknown) {
  try {
    act();
  } catch (error) {
    return error as PoolConfigError;
  }
  throw new Error('Nothing was thrown');
}

export async function heapUsed() {
  await settle();
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}
