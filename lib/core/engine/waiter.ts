import type { CallSite } from '../utils/call-site.js';
import type { Deadlines, Expiring } from '../utils/deadlines.js';
import type { Link } from '../utils/linked-list.js';
import type { Partition } from './partition.js';
import type { PoolLease } from './pool-lease.js';
import type { WaitingRoom } from './waiting-room.js';

/** A borrow that has not been served yet. */
export class Waiter<T extends object> implements Expiring {
  readonly lease: Promise<PoolLease<T>>;
  resolve!: (lease: PoolLease<T>) => void;
  reject!: (error: unknown) => void;
  /** Set exactly while it is waiting. */
  queueLink: Link<Waiter<T>> | undefined = undefined;
  deadlines: Deadlines | undefined = undefined;
  deadlineLink: Link<Expiring> | undefined = undefined;
  expiresAt = Infinity;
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
    this.lease = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  /** Settles ahead of the lease, so that whoever times the wait does not time the borrower's work. */
  ended(): Promise<{ error?: unknown }> {
    const { resolve, reject } = this;
    return new Promise((end) => {
      this.resolve = (lease) => (end({}), resolve(lease));
      this.reject = (error) => (end({ error }), reject(error));
    });
  }

  expire(): void {
    this.room.timeOut(this);
  }
}
