const WARM_UP_MILLIS = 500;
const MEASURE_MILLIS = 1000;

/** Runs one operation after another for as long as `more()` says so. */
export type Loop = (more: () => boolean) => Promise<void>;

async function runFor(millis: number, concurrency: number, loop: Loop): Promise<number> {
  const startedAt = performance.now();
  let count = 0;
  let isOver = false;
  // Promises alone never let a timer fire, and reading the clock each time would be measured too.
  const more = () => {
    if (count % 256 === 0) isOver ||= performance.now() - startedAt >= millis;
    if (!isOver) count++;
    return !isOver;
  };
  await Promise.all(Array.from({ length: concurrency }, () => loop(more)));
  return (count * 1000) / (performance.now() - startedAt);
}

/** Operations a second, from `concurrency` loops at once. */
export async function rateOf(
  concurrency: number,
  loop: Loop,
  onWarm?: () => void,
): Promise<number> {
  await runFor(WARM_UP_MILLIS, concurrency, loop);
  onWarm?.();
  return runFor(MEASURE_MILLIS, concurrency, loop);
}

export function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * share)]!;
}
