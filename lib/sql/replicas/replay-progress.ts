/** Enough for minutes of checks. Past it, older samples are thinned, which only overstates lag. */
const MAX_SAMPLES = 512;

/** A position of the primary's, and the first and the last time that it was found there. */
interface Sample {
  readonly position: bigint;
  readonly firstAt: number;
  lastAt: number;
}

/** Turns one replica's positions into times, on this process's clock alone. */
export class ReplayProgress {
  /** The replica has all that the primary had committed by this time. */
  completeAt = -Infinity;
  /** Those that it has not been seen to reach, oldest first. */
  private samples: Sample[] = [];

  /** `at` is a time before the primary was asked. */
  primaryWasAt(position: bigint, at: number): void {
    const last = this.samples.at(-1);
    if (last?.position === position) return void (last.lastAt = at);
    if (this.samples.length === MAX_SAMPLES)
      this.samples = this.samples.filter((_, index) => index % 2 === 0);
    this.samples.push({ position, firstAt: at, lastAt: at });
  }

  replicaIsAt(position: bigint): void {
    const reached = this.samples.findLastIndex((sample) => sample.position <= position);
    if (reached >= 0) this.completeAt = this.samples.splice(0, reached + 1).at(-1)!.lastAt;
  }

  /** How long the primary has had something that the replica is not known to have. */
  lagAt(now: number): number {
    return now - (this.samples[0]?.firstAt ?? now);
  }
}
