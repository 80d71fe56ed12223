import type { Load } from './load.js';

/** A holder is slow if it keeps objects this many times as long as the usual borrow does. */
export const SLOW_FACTOR = 10;
const SLOW_MILLIS = 200;

export interface SlowHolder {
  holder: string | undefined;
  /** Its part of all the objects that were lent, from 0 to 1. */
  share: number;
  meanAgeMillis: number;
}

/** Of the holders that keep objects far longer than usual, the one that fills most of the pool. */
export function findSlowHolder(load: Load, usualHoldMillis: number): SlowHolder | undefined {
  const totals = new Map<string | undefined, { count: number; ageMillis: number }>();
  for (const { holder, count, meanAgeMillis } of load.samples.flatMap(({ holders }) => holders)) {
    const total = totals.get(holder) ?? { count: 0, ageMillis: 0 };
    totals.set(holder, {
      count: total.count + count,
      ageMillis: total.ageMillis + count * meanAgeMillis,
    });
  }
  const lent = load.sum('active');
  const slowMillis = Math.max(SLOW_MILLIS, SLOW_FACTOR * usualHoldMillis);
  return [...totals]
    .map(([holder, { count, ageMillis }]) => ({
      holder,
      share: Math.min(1, count / lent),
      meanAgeMillis: ageMillis / count,
    }))
    .filter(({ meanAgeMillis }) => meanAgeMillis >= slowMillis)
    .sort((a, b) => b.share - a.share)[0];
}
