export type Figures = Partial<Record<'rate' | 'p99' | 'bytes' | 'cpu' | 'serverCpu', number>>;

/** What a trial gives once it is set up: a way to run one round of about `millis`. */
export type Round = (millis: number) => Promise<Figures>;

/** Runs one operation after another for as long as `more()` says so. */
export type Loop = (more: () => boolean) => Promise<void>;

/** Rounds that count the operations a second of `concurrency` loops. */
export function rateOf(concurrency: number, loop: Loop): Round {
  return async (millis) => {
    const startedAt = performance.now();
    let count = 0;
    let isOver = false;
    // Promises alone never let a timer fire, and reading the clock each time would be measured too.
    const more = () => {
      if (count % 128 === 0) isOver ||= performance.now() - startedAt >= millis;
      if (!isOver) count++;
      return !isOver;
    };
    await Promise.all(Array.from({ length: concurrency }, () => loop(more)));
    return { rate: (count * 1000) / (performance.now() - startedAt) };
  };
}

export function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * share)]!;
}
