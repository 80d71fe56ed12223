import { duration, nameHolder, plural } from '../wording.js';
import { Load } from './load.js';
import { isOutage, longestStallMillis, SILENT_MILLIS, sinceOutage } from './outage.js';
import type { Sample } from './sample.interface.js';
import { findSlowHolder, SLOW_FACTOR, type SlowHolder } from './slow-holder.js';

const MIN_SAMPLES = 5;
/** Queueing is judged by the last minute, but spare room only after a minute, and by up to five. */
const MINUTE_OF_SAMPLES = 60;
const MIN_BORROWS = 20;
const STANDSTILL_MILLIS = 20_000;
const STUCK_MILLIS = 30_000;

export interface Advice {
  verdict: 'unknown' | 'fits' | 'too-small' | 'too-large' | 'held-too-long' | 'other-limit';
  text: string;
  /** The `maxTotal` that the load calls for. */
  size?: number;
}

/** What samples cannot tell. */
export interface Circumstances {
  isKeyed: boolean;
  /** The pool is known to get no objects from its backend. */
  isBackendDown: boolean;
  /** The median of recent holds. 0 if none has ended. */
  usualHoldMillis: number;
  /** The longest hold that has ever ended. */
  longestHoldMillis: number;
  /** A sentence on the limit, other than `maxTotal`, that borrowers are waiting at. */
  otherLimit?: string | undefined;
  /** The names of the limits that the pool has below its `maxTotal`. */
  lowerLimits: string[];
}

export function advise(history: readonly Sample[], circumstances: Circumstances): Advice {
  const latest = history.at(-1);
  if (latest?.paused) return unknown('There is no advice while the pool is paused.');
  const { isKeyed, isBackendDown } = circumstances;
  if (latest?.isBudgetUnreachable && !isBackendDown) {
    return unknown(
      'The pool cannot grow while its budget is out of reach, which no size would cure.',
    );
  }
  // What happened under another limit, in a pause or in an outage says nothing about the present size.
  const comparable = history.slice(
    history.findLastIndex(({ limit, paused }) => paused || limit !== latest!.limit) + 1,
  );
  if (isBackendDown || comparable.slice(-2).some((sample) => isOutage(sample, isKeyed))) {
    return NO_OBJECTS;
  }
  const samples = sinceOutage(comparable, isKeyed);
  if (samples.length < MIN_SAMPLES) return unknown('Advice follows after a few seconds of load.');

  const recent = new Load(samples.slice(-MINUTE_OF_SAMPLES));
  const standstill = findStandstill(samples, circumstances);
  if (standstill) return findStuckHolder(latest!, circumstances) ?? standstill;
  if (isContended(recent)) return explainQueue(recent, circumstances);
  return findStuckHolder(latest!, circumstances) ?? judgeRoom(new Load(samples), circumstances);
}

const unknown = (text: string): Advice => ({ verdict: 'unknown', text });

const NO_OBJECTS = unknown('The pool has been unable to get objects, which no size would cure.');

const inTheLast = (load: Load) => `in the last ${duration(load.sum('elapsedMillis'))}`;

function isContended(load: Load): boolean {
  const hold = load.meanHoldMillis;
  return (
    load.sum('failed') > 0 ||
    load.samples.at(-1)!.oldestWaiterMillis >= Math.max(1000, hold) ||
    (load.sum('served') >= MIN_BORROWS && load.meanWaitMillis >= Math.max(2, hold / 4))
  );
}

function explainQueue(load: Load, circumstances: Circumstances): Advice {
  const { usualHoldMillis, longestHoldMillis, otherLimit, lowerLimits } = circumstances;
  const { limit } = load.samples[0]!;
  const queueing = load.samples.filter(({ waiting, failed }) => waiting > 0 || failed > 0);
  const slow = findSlowHolder(new Load(queueing), usualHoldMillis);
  const wasFull = load.max('peakActive') >= limit;
  const isToBlame = slow && slow.share >= 0.4;
  const stall = explainStall(load, usualHoldMillis, isToBlame ? slow : undefined);
  if (stall) return findStuckHolder(load.samples.at(-1)!, circumstances) ?? stall;
  if (isToBlame && (wasFull || otherLimit)) {
    // No size is enough for a holder that never returns its objects.
    const size = slow.meanAgeMillis <= longestHoldMillis ? load.size : 0;
    // The mean over the minute would lag behind the ages that the page lists.
    const now = load.samples.at(-1)!.holders.find(({ holder }) => holder === slow.holder);
    slow.meanAgeMillis = Math.max(slow.meanAgeMillis, now?.meanAgeMillis ?? 0);
    return heldTooLong(slow, usualHoldMillis, size > limit ? size : undefined);
  }
  if (otherLimit) return { verdict: 'other-limit', text: otherLimit };
  const churn = explainChurn(load, circumstances);
  if (churn) return churn;
  if (!wasFull) {
    if (load.sum('createsFailed') > 0) return NO_OBJECTS;
    const look =
      lowerLimits.length > 0 ? `Look at ${lowerLimits.join(' and ')}, or raise` : 'Raise';
    return {
      verdict: 'other-limit',
      text:
        `Borrowers have waited ${inTheLast(load)} though the pool had room, so a higher maxTotal would not help. ` +
        `${look} ${circumstances.isKeyed ? 'minIdlePerKey' : 'minIdle'} if objects are slow to make.`,
    };
  }
  if (load.sum('returned') === 0) {
    return unknown('Borrowers wait, but no lease has ended lately, so the size is not known.');
  }

  const [failed, size] = [load.sum('failed'), load.size];
  const harm =
    failed > 0
      ? `${plural(failed, 'borrow')} failed ${inTheLast(load)}`
      : `borrowers waited ${duration(load.meanWaitMillis)} on average ${inTheLast(load)}`;
  if (size > limit) {
    const text = `Too small: ${harm}. The load calls for about ${size} objects in place of ${limit}, if the backend can serve that many.`;
    return { verdict: 'too-small', size, text };
  }
  const burst = Math.max(limit + 1, load.peakDemand);
  return failed > 0
    ? {
        verdict: 'too-small',
        size: burst,
        text: `Too small for its bursts: ${harm}. They call for ${burst} objects or more, or for a longer queue and wait.`,
      }
    : {
        verdict: 'fits',
        size: limit,
        text: `The size fits the average load, but borrows come in bursts, so ${harm}.`,
      };
}

/** Holds that a stalled backend has stretched are no measure of the load. */
function explainStall(
  load: Load,
  usualHoldMillis: number,
  slow: SlowHolder | undefined,
): Advice | undefined {
  const millis = longestStallMillis(load.samples);
  // A slow route that fills the pool leaves it still for a second or two by itself.
  const least = Math.max(SLOW_FACTOR * usualHoldMillis, slow ? SILENT_MILLIS : 0);
  if (usualHoldMillis === 0 || millis < least) return undefined;
  return {
    verdict: 'held-too-long',
    text:
      `Held too long: ${inTheLast(load)}, nothing came back for ${duration(millis)}, where the usual hold is ${duration(usualHoldMillis)}. ` +
      (slow ? `The chief holder was ${nameHolder(slow.holder)}. ` : '') +
      'Look for a backend that stalls or calls that hang, which no size would cure.',
  };
}

/** Objects that are being replaced take up slots, so such a pool can be full with little lent. */
function explainChurn(load: Load, { isKeyed }: Circumstances): Advice | undefined {
  const { limit } = load.samples[0]!;
  const share = Math.min(1, load.sum('created') / load.sum('served'));
  if (load.sum('created') < Math.max(MIN_BORROWS, 2 * load.max('peakActive'))) return undefined;
  if (share < 0.1 || load.size > limit) return undefined;
  const seen = `${Math.round(share * 100)}% of borrows ${inTheLast(load)} needed a new object`;
  const isFull = load.samples.some(({ active, idle, waiting }) => active + idle + waiting >= limit);
  return isKeyed && isFull
    ? {
        verdict: 'too-small',
        text: `Too small for its keys, which take each other's slots: ${seen}. Raise maxTotal until each key in use can keep its own.`,
      }
    : {
        verdict: 'other-limit',
        text: `Objects are destroyed as fast as they are made: ${seen}. Look at maxIdle, maxUses, lifetimes and failed validations.`,
      };
}

/** A full pool that gets nothing back has leaks or hung calls, however many routes share the blame. */
function findStandstill(
  samples: Sample[],
  { longestHoldMillis }: Circumstances,
): Advice | undefined {
  const moved = samples.findLastIndex(({ active, limit, served }) => active < limit || served > 0);
  const millis = new Load(samples.slice(moved + 1)).sum('elapsedMillis');
  if (millis < Math.max(STANDSTILL_MILLIS, 2 * longestHoldMillis)) return undefined;
  const text = `Held too long: every object is lent, and none has come back for ${duration(millis)}. Look at the holders first: a larger pool may fill up the same way.`;
  return { verdict: 'held-too-long', text };
}

/** A leak is worth a word before it has filled the pool. */
function findStuckHolder(latest: Sample, { usualHoldMillis }: Circumstances): Advice | undefined {
  const slow = findSlowHolder(new Load([latest]), usualHoldMillis);
  if (!slow || slow.meanAgeMillis < STUCK_MILLIS) return undefined;
  // One object that is kept for good is often meant, as for a subscription.
  const count = Math.round(slow.share * latest.active);
  return count >= Math.max(2, latest.limit / 4) ? heldTooLong(slow, usualHoldMillis) : undefined;
}

function heldTooLong(slow: SlowHolder, usualHoldMillis: number, size?: number): Advice {
  const usual = usualHoldMillis > 0 ? `, where the usual hold is ${duration(usualHoldMillis)}` : '';
  return {
    verdict: 'held-too-long',
    size,
    text:
      `Held too long: ${nameHolder(slow.holder)} has ${Math.round(slow.share * 100)}% of the lent objects, ` +
      `and its leases are ${duration(slow.meanAgeMillis)} old on average${usual}. ` +
      (size
        ? `Shorten that first. As it is, the load calls for about ${size} objects.`
        : 'Shorten that first: a larger pool would fill up the same way.'),
  };
}

function judgeRoom(load: Load, { isKeyed }: Circumstances): Advice {
  if (load.sum('returned') < MIN_BORROWS) return unknown('Too few borrows to judge the size by.');
  const { limit } = load.samples[0]!;
  const peak = load.max('peakActive');
  // Keys cannot use each other's idle objects, so those are not spare.
  const kept = isKeyed ? Math.max(...load.samples.map(({ active, idle }) => active + idle)) : 0;
  const size = Math.min(limit, Math.max(load.size, peak, kept));
  const seen = `${inTheLast(load)}, at most ${plural(peak, 'object')} ${peak === 1 ? 'was' : 'were'} lent at once`;
  const hasSpare = limit !== Infinity && size <= limit / 2 && limit - size >= 4;
  return hasSpare && load.samples.length >= MINUTE_OF_SAMPLES
    ? {
        verdict: 'too-large',
        size,
        text: `Larger than this load needs: ${seen}. About ${size} would do in place of ${limit}, if this is your busiest time.`,
      }
    : { verdict: 'fits', size, text: `The size is enough: ${seen}, with little waiting.` };
}
