import type { CallSite } from '../utils/call-site.js';
import type { Deadlines, Expiring } from '../utils/deadlines.js';
import type { Link } from '../utils/linked-list.js';
import type { Partition } from './partition.js';
import type { PoolLease } from './pool-lease.js';
import type { WaitingRoom } from './waiting-room.js';

/** A borrow that has not been served yet. */
export class Waiter<T extends object> implements Expiring {
  readonly lease: Promise<PoolLease<T>>;
  resolve!: (lease: PoolLease<T> | Promise<never>) => void;
  /** Set exactly while it is waiting. */
  queueLink: Link<Waiter<T>> | undefined = undefined;
  deadlines: Deadlines | undefined = undefined;
  earlier: Expiring | undefined = undefined;
  later: Expiring | undefined = undefined;
  signal: AbortSignal | undefined = undefined;

  constructor(
    private readonly room: WaitingRoom<T>,
    readonly partition: Partition<T>,
    /** Its place in the order of arrival across all keys. */
    readonly ticket: number,
    readonly startedAt: number,
    readonly holder: string | undefined,
    readonly site: CallSite | undefined,
  ) {
    this.lease = new Promise((resolve) => (this.resolve = resolve));
  }

  /** Not the promise's own function: with a long queue, the collector's time goes on such bytes. */
  reject(error: unknown): void {
    this.resolve(Promise.reject(error));
  }

  get isOverdue(): boolean {
    return performance.now() >= this.startedAt + (this.deadlines?.millis ?? Infinity);
  }

  /** Settles ahead of the lease, so that whoever times the wait does not time the borrower's work. */
  ended(): Promise<{ error?: unknown }> {
    const { resolve } = this;
    return new Promise((end) => {
      this.resolve = (outcome) => {
        if (outcome instanceof Promise) outcome.catch((error: unknown) => end({ error }));
        else end({});
        resolve(outcome);
      };
    });
  }

  expire(): void {
    this.room.timeOut(this);
  }
}
