import { GenericObjectPool } from 'nestjs-pool/core';
import { pass, sleep, watchPool } from './watch-pool.js';

export const create = () => ({});
export const quiet = { logWriter: { write() {} } };

/** A pool under a load that ends with the simulation. */
export class Simulation {
  readonly report: ReturnType<typeof watchPool>;
  private readonly timers = new Set<NodeJS.Timeout>();
  private isOver = false;

  constructor(
    readonly pool: any,
    private seed = 1,
  ) {
    this.report = watchPool(pool);
  }

  static of(config: object, seed?: number, factory = { create }) {
    return new Simulation(
      new GenericObjectPool(factory, { maxWaitMillis: 2000, ...config }, quiet),
      seed,
    );
  }

  exponential(mean: number) {
    this.seed = (Math.imul(this.seed, 1_664_525) + 1_013_904_223) >>> 0;
    return -mean * Math.log((this.seed + 1) / 2 ** 32);
  }

  use(holder: string, millis: number, { key, ...options }: any = {}) {
    const work = () => (millis === Infinity ? new Promise(() => {}) : sleep(Math.round(millis)));
    return this.pool.use(...(key ? [key] : []), work, { holder, ...options }).catch(() => {});
  }

  /** Requests that arrive at random, however the pool is doing. */
  arrivals(holder: string, perSecond: number, hold: number | (() => number), options?: object) {
    const next = () => {
      const arrive = () => {
        if (this.isOver) return;
        void this.use(holder, typeof hold === 'number' ? this.exponential(hold) : hold(), options);
        next();
      };
      setTimeout(arrive, Math.round(this.exponential(1000 / perSecond)));
    };
    next();
    return this;
  }

  /** Callers that ask again as soon as they are done. */
  consumers(count: number, holdMillis: number) {
    const consume = async () => {
      while (!this.isOver) await this.use('Consumer.run', 1 + this.exponential(holdMillis));
    };
    for (let started = 0; started < count; started++) void consume();
    return this;
  }

  every(millis: number, work: () => unknown) {
    this.timers.add(setInterval(work, millis));
    return this;
  }

  async adviceAfter(seconds: number) {
    await pass(seconds * 1000);
    return (await this.report()).advice;
  }

  async finalAdviceAfter(seconds: number) {
    const advice = await this.adviceAfter(seconds);
    this.isOver = true;
    for (const timer of this.timers) clearInterval(timer);
    return advice;
  }
}
