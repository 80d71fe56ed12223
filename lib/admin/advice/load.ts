import type { Sample } from './sample.interface.js';

/** The share of borrows that may have to queue in a pool of the right size. */
const QUEUEING_SHARE = 0.05;
const BURST_SAMPLES = 3;

type Figure = { [Name in keyof Sample]: Sample[Name] extends number ? Name : never }[keyof Sample];

/** The smallest pool in which few of a stream of random arrivals queue, by Erlang's C formula. */
export function sizeFor(busyObjects: number): number {
  // So large a pool needs no exact answer, and the loop below would take long to give one.
  if (busyObjects > 10_000) return Math.ceil(busyObjects + 2 * Math.sqrt(busyObjects));
  let refused = 1;
  for (let size = 1; ; size++) {
    refused = (busyObjects * refused) / (size + busyObjects * refused);
    const queued = (size * refused) / (size - busyObjects * (1 - refused));
    if (size > busyObjects && queued <= QUEUEING_SHARE) return size;
  }
}

/** What a run of samples says about the work that a pool was given. */
export class Load {
  constructor(readonly samples: readonly Sample[]) {}

  sum(figure: Figure): number {
    return this.samples.reduce((total, sample) => total + sample[figure], 0);
  }

  max(figure: Figure): number {
    return Math.max(0, ...this.samples.map((sample) => sample[figure]));
  }

  get meanWaitMillis(): number {
    return this.sum('waitedMillis') / (this.sum('served') || 1);
  }

  get meanHoldMillis(): number {
    return this.sum('heldMillis') / (this.sum('returned') || 1);
  }

  /** The most borrowers that were seen holding or waiting at once. */
  get peakDemand(): number {
    return Math.max(0, ...this.samples.map(({ active, waiting }) => active + waiting));
  }

  /** The size that would serve these borrows, the failed ones included, with little queueing. */
  get size(): number {
    // By Little's law, the objects in use are the arrival rate times the hold.
    return this.fixedCallers ?? sizeFor(this.arrivalsPerMilli * this.meanHoldMillis);
  }

  /** The mean rate, or that of a rush: a long queue, or a few seconds that chance cannot explain. */
  private get arrivalsPerMilli(): number {
    const meanRate = this.sum('arrived') / this.sum('elapsedMillis');
    const rush = new Load(this.samples.filter(({ waiting, limit }) => waiting >= limit));
    const rushRate = rush.samples.length >= 5 ? rush.sum('arrived') / rush.sum('elapsedMillis') : 0;
    let rate = Math.max(meanRate, rushRate);
    for (let end = BURST_SAMPLES; end <= this.samples.length; end++) {
      const burst = new Load(this.samples.slice(end - BURST_SAMPLES, end));
      const [arrived, millis] = [burst.sum('arrived'), burst.sum('elapsedMillis')];
      const expected = meanRate * millis;
      if (arrived > expected + 5 * Math.sqrt(expected) + 5) rate = Math.max(rate, arrived / millis);
    }
    return rate;
  }

  /**
   * Queue consumers and load tests ask again as soon as they are served. The pool sets their arrival
   * rate, so it tells nothing. They show as a queue that neither empties, grows nor fails.
   */
  private get fixedCallers(): number | undefined {
    const latest = new Load(this.samples.slice(-5));
    const peak = latest.peakDemand;
    const spread = Math.min(2, peak / 5);
    const isSteady = latest.samples.every(
      ({ active, waiting }) => waiting > 0 && active + waiting >= peak - spread,
    );
    // Random arrivals at a slow pool can leave its queue unchanged for a few seconds.
    return isSteady && latest.sum('failed') === 0 && latest.sum('served') >= 20 ? peak : undefined;
  }
}
