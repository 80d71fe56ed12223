import type { Sample } from './sample.interface.js';

/** A backend that has not answered for this long counts as down. */
export const SILENT_MILLIS = 3000;
const PEAK_MILLIS = 60_000;

/** Whether the pool could not get objects, so that its waits and failures say nothing of its size. */
export function isOutage(sample: Sample, isKeyed: boolean): boolean {
  const { served, created, active, permits } = sample;
  if (sample.isBudgetUnreachable) return true;
  // One key's backend may be down while the others are served.
  if (created > 0 || (isKeyed && served > 0)) return false;
  if (sample.createsFailed + sample.failedByBackend > 0) return true;
  const isKeptWaiting = sample.failed > 0 || sample.oldestWaiterMillis >= SILENT_MILLIS;
  return isKeptWaiting && served + active + sample.returned === 0 && permits > 0;
}

/** The samples since the last outage, and since the borrowers who waited through it were served. */
export function sinceOutage(samples: Sample[], isKeyed: boolean): Sample[] {
  const outage = samples.findLast((sample) => isOutage(sample, isKeyed));
  if (!outage) return samples;
  const drained = samples.findIndex(
    ({ at, oldestWaiterMillis }) => at - oldestWaiterMillis > outage.at,
  );
  if (drained < 0) return [];
  // A peak is that of the last minute, so the backlog's would pass for the load's.
  const backlog = samples[drained]!;
  return samples.slice(drained + 1).map((sample) => {
    const isStale =
      sample.at - backlog.at <= PEAK_MILLIS && sample.peakActive <= backlog.peakActive;
    return isStale ? { ...sample, peakActive: sample.active } : sample;
  });
}

/**
 * The longest time for which borrowers went unserved while nothing that was lent came back. A frozen
 * backend looks like this from a pool whose objects were all in use.
 */
export function longestStallMillis(samples: readonly Sample[]): number {
  let [longest, current] = [0, 0];
  for (const { active, served, returned, waiting, failed, elapsedMillis } of samples) {
    const isStill = active > 0 && served + returned === 0;
    current = isStill ? current + elapsedMillis : 0;
    if (waiting + failed > 0) longest = Math.max(longest, current);
  }
  return longest;
}
