import type { CreateContext } from '../../core/interfaces/pooled-object-factory.interface.js';

/** A switchover's gap is often short, and writes fail for as long as the pause outlasts it. */
const SWITCHOVER_PAUSES = { first: 100, longest: 2000 };
const REPLICA_PAUSES = { first: 2000, longest: 30_000 };

/** The last time that a key's connections were all retired for being read-only. */
interface Renewal {
  readonly at: number;
  /** How long to leave its replacements alone. It is 0 once one of them could write. */
  pauseMillis: number;
  /** The key has led to a writable server, so it is waiting for one and the pause stays short. */
  wasWritable: boolean;
}

export type Renewals = Map<string | undefined, Renewal>;

/**
 * Decides what one connection's read-only error means. A demoted primary and a replica look alike
 * until new connections have been tried. So the first error retires them all, and while the new
 * ones are read-only too, that is repeated only after a pause.
 */
export class FailoverWatch {
  private readonly openedAt = performance.now();
  private wasWritable = false;

  constructor(
    private readonly renewals: Renewals,
    private readonly context: CreateContext & { key?: string },
  ) {}

  /** Whether this new connection replaces read-only ones. */
  get isInDoubt(): boolean {
    return Boolean(this.renewals.get(this.context.key)?.pauseMillis);
  }

  sawWritable(): void {
    this.wasWritable = true;
    const renewal = this.renewals.get(this.context.key);
    if (renewal && renewal.at <= this.openedAt) renewal.pauseMillis = 0;
  }

  sawReadOnly(): void {
    const { renewals, context } = this;
    const now = performance.now();
    const last = renewals.get(context.key);
    if (last) last.wasWritable ||= this.wasWritable;
    // One that was lent at the last renewal says nothing about its replacements.
    if (last && last.at > this.openedAt) return context.retire('object');
    if (last && now < last.at + last.pauseMillis) return;

    const { wasWritable } = last ?? { wasWritable: this.wasWritable };
    const { first, longest } = wasWritable ? SWITCHOVER_PAUSES : REPLICA_PAUSES;
    const pauseMillis = Math.min(2 * (last?.pauseMillis ?? 0), longest) || first;
    renewals.delete(context.key);
    renewals.set(context.key, { at: now, pauseMillis, wasWritable });
    // Oldest first. Keys can come from requests, so they are not kept for ever.
    for (const [key, { at }] of renewals) {
      if (now < at + 10 * REPLICA_PAUSES.longest) break;
      renewals.delete(key);
    }
    context.retire('all');
  }
}
