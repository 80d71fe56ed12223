/** An idle object that the evictor is looking at. */
export interface EvictionCandidate {
  readonly object: object;
  readonly key: string | undefined;
  readonly idleMillis: number;
  /** How many objects of its key are idle, this one included. */
  readonly numIdle: number;
}

/** The configured limits for the candidate's key. */
export interface EvictionLimits {
  readonly minEvictableIdleTimeMillis: number;
  readonly softMinEvictableIdleTimeMillis: number;
  readonly minIdle: number;
}

/** Returns `true` to destroy the candidate. If it throws, the candidate is kept. */
export type EvictionPolicy = (candidate: EvictionCandidate, limits: EvictionLimits) => boolean;

/** Evicts past the hard idle limit, or past the soft one while more than `minIdle` are idle. */
export const defaultEvictionPolicy: EvictionPolicy = ({ idleMillis, numIdle }, limits) => {
  const isPast = (limit: number) => limit > 0 && idleMillis > limit;
  return (
    isPast(limits.minEvictableIdleTimeMillis) ||
    (isPast(limits.softMinEvictableIdleTimeMillis) && numIdle > limits.minIdle)
  );
};
