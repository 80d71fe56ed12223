import { waitLimit } from '../config/base-object-pool.config.js';
import { readOption } from '../config/read-settings.js';
import { abortSignal, matching, type ValueType, integer } from '../config/value-types.js';
import type { BorrowOptions } from '../interfaces/lease.interface.js';

/** A borrow's options, parsed. */
export interface BorrowTerms {
  readonly maxWaitMillis: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly priority: number;
  readonly group: string | undefined;
}

const USUAL: BorrowTerms = {
  maxWaitMillis: undefined,
  signal: undefined,
  priority: 0,
  group: undefined,
};

const groupName = matching('a string', (value) => typeof value === 'string') as ValueType<string>;
/** Other whole numbers take `Infinity` for -1, which would put this borrow last. */
const priorityLevel: ValueType<number> = {
  allowed: integer.allowed,
  parse: (value) => (value === Infinity ? undefined : integer.parse(value)),
};

/** Throws on a bad option, or an aborted signal, which found later would leave a waiter behind. */
export function readTerms(pool: string, options: BorrowOptions | undefined): BorrowTerms {
  if (!options) return USUAL;
  const { maxWaitMillis, signal, priority, group } = options;
  if ((maxWaitMillis ?? signal ?? priority ?? group) === undefined) return USUAL;
  const terms = {
    maxWaitMillis: readOption(pool, 'maxWaitMillis', maxWaitMillis, waitLimit),
    signal: (signal ? readOption(pool, 'signal', signal, abortSignal) : undefined) as typeof signal,
    priority: readOption(pool, 'priority', priority, priorityLevel) ?? 0,
    // A name is taken as it is, spaces and quotes included.
    group:
      typeof group === 'string' ? group || undefined : readOption(pool, 'group', group, groupName),
  };
  if (signal?.aborted) throw signal.reason;
  return terms;
}
