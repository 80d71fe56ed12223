import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { ReplayProgress } from '../../lib/sql/replicas/replay-progress.js';

describe("a replica's progress", () => {
  it('is complete up to the last time that the primary was where it is', () => {
    const progress = new ReplayProgress();
    progress.primaryWasAt(10n, 100);
    progress.primaryWasAt(10n, 200);
    progress.primaryWasAt(20n, 300);
    progress.primaryWasAt(20n, 400);

    progress.replicaIsAt(15n);
    expect([progress.completeAt, progress.lagAt(450)]).toEqual([200, 150]);
    progress.replicaIsAt(20n);
    expect([progress.completeAt, progress.lagAt(450)]).toEqual([400, 0]);
  });

  it('never claims what the replica lacks, however long it has been behind', () => {
    const times = fc.integer({ min: 1, max: 5000 });
    const property = fc.property(times, times, (checks, reached) => {
      const progress = new ReplayProgress();
      for (let at = 0; at < checks; at++) progress.primaryWasAt(BigInt(at), at);
      progress.replicaIsAt(BigInt(reached));

      expect(progress.completeAt).toBeLessThanOrEqual(reached);
      if (reached >= checks - 1) expect(progress.completeAt).toBe(checks - 1);
      expect(progress['samples'].length).toBeLessThanOrEqual(512);
    });
    fc.assert(property, { seed: 1, numRuns: 50 });
  });
});
