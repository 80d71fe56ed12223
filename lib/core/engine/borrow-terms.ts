import { waitLimit } from '../config/base-object-pool.config.js';
import { readOption } from '../config/read-settings.js';
import { abortSignal, integer, matching, type ValueType } from '../config/value-types.js';
import type { BorrowOptions } from '../interfaces/lease.interface.js';
import { CallSite } from '../utils/call-site.js';

/** What one borrow asked for. */
export type BorrowTerms = Readonly<ReturnType<typeof parse>>;

const groupName = matching('a string', (value) => typeof value === 'string') as ValueType<string>;
/** Other whole numbers take `Infinity` for -1, which would put this borrow last. */
const priorityLevel: ValueType<number> = {
  allowed: integer.allowed,
  parse: (value) => (value === Infinity ? undefined : integer.parse(value)),
};
const USUAL = parse('', {}, false);

/** Throws on a bad option, or an aborted signal, which found later would leave a waiter behind. */
export function readTerms(pool: string, options: BorrowOptions | undefined, keepsSite: boolean) {
  const terms = options || keepsSite ? parse(pool, options ?? {}, keepsSite) : USUAL;
  if (terms.signal?.aborted) throw terms.signal.reason;
  return terms;
}

function parse(pool: string, options: BorrowOptions, keepsSite: boolean) {
  const { holder, maxWaitMillis, signal, priority, group } = options;
  return {
    holder,
    maxWaitMillis: readOption(pool, 'maxWaitMillis', maxWaitMillis, waitLimit),
    signal: readOption(pool, 'signal', signal || undefined, abortSignal) as typeof signal,
    priority: readOption(pool, 'priority', priority, priorityLevel) ?? 0,
    // A name is taken as it is, spaces and quotes included.
    group:
      typeof group === 'string' ? group || undefined : readOption(pool, 'group', group, groupName),
    site: keepsSite ? new CallSite() : undefined,
  };
}
