import { waitLimit } from '../config/base-object-pool.config.js';
import { readOption } from '../config/read-settings.js';
import { abortSignal, integer, matching, type ValueType } from '../config/value-types.js';
import type { BorrowOptions } from '../interfaces/lease.interface.js';
import { CallSite } from '../utils/call-site.js';

const groupName = matching('a string', (value) => typeof value === 'string') as ValueType<string>;
/** Other whole numbers take `Infinity` for -1, which would put this borrow last. */
const priorityLevel: ValueType<number> = {
  allowed: integer.allowed,
  parse: (value) => (value === Infinity ? undefined : integer.parse(value)),
};

/** What one borrow asked for. It passes from the waiter to the lease. */
export class BorrowTerms {
  /** Shared by borrows without options, to spare each an allocation. */
  static readonly USUAL = new BorrowTerms('', {}, false);
  readonly holder: string | undefined;
  readonly maxWaitMillis: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly priority: number;
  readonly group: string | undefined;
  readonly site: CallSite | undefined;

  /** Throws on a bad option, or an aborted signal, which found later would leave a waiter behind. */
  constructor(pool: string, options: BorrowOptions | undefined, keepsSite: boolean) {
    const { holder, maxWaitMillis, signal, priority, group } = options ?? {};
    this.holder = holder;
    this.maxWaitMillis = readOption(pool, 'maxWaitMillis', maxWaitMillis, waitLimit);
    this.signal = readOption(pool, 'signal', signal || undefined, abortSignal) as typeof signal;
    this.priority = readOption(pool, 'priority', priority, priorityLevel) ?? 0;
    // A name is taken as it is, spaces and quotes included.
    this.group =
      typeof group === 'string' ? group || undefined : readOption(pool, 'group', group, groupName);
    if (signal?.aborted) throw signal.reason;
    this.site = keepsSite ? new CallSite() : undefined;
  }
}
