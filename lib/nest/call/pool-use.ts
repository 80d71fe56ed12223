import { keyOption, LOAN_OPTIONS } from '../../context/option-types.js';
import { readSettings, throwingFaults } from '../../core/config/read-settings.js';
import { callback, count, flag, matching, type ValueType } from '../../core/config/value-types.js';
import { PoolConfigError } from '../../core/index.js';
import { describeValue } from '../../core/utils/text.js';
import type { TransactionRules } from '../../sql/transaction-manager.js';
import type {
  PoolKeyContext,
  TransactionOptions,
  UsePooledOptions,
} from '../use-pooled-options.interface.js';
import { type CancelTriggers, timeLimit } from './cancel-triggers.js';

type PerCall<Value> = Value | ((call: PoolKeyContext) => Value | undefined);

export function valueOf<Value extends string | number>(
  option: PerCall<Value> | undefined,
  given: PoolKeyContext,
): Value | undefined {
  return typeof option === 'function' ? option(given) : option;
}

/** One pool that a call uses, with its options parsed. */
export interface PoolUse extends Pick<UsePooledOptions, 'invalidateOn'> {
  readonly name: string;
  readonly key?: PerCall<string> | undefined;
  readonly priority?: PerCall<number>;
  readonly group?: PerCall<string>;
  readonly isolated?: boolean;
  readonly exclusive?: boolean;
  readonly maxWaitMillis?: number;
  readonly transaction?: TransactionRules;
  /** It borrows nothing, and only declares that the pool's replicas may serve the call. */
  readonly isReplicaRead?: boolean;
  readonly timeoutMillis?: number;
}

/** All that is known about a call before it starts. */
export interface CallPlan {
  /** Names the holder, as in `OrdersService.find`. */
  readonly label: string;
  /** In name order, so that two calls cannot each hold what the other waits for. */
  readonly uses: readonly PoolUse[];
  /** The names of the pools whose replicas may serve it. */
  readonly replicaReads?: readonly string[] | undefined;
  readonly triggers?: CancelTriggers | undefined;
  /** Whether the method sends its own reply, when it runs as a route handler. */
  readonly repliesItself?: boolean;
}

/** Takes the spellings of SQL, Prisma and Spring alike: `READ COMMITTED`, `ReadCommitted`, `REQUIRES_NEW`. */
function oneOf(...words: string[]): ValueType {
  const letters = (text: string) => text.toLowerCase().replace(/[^a-z]/g, '');
  return {
    allowed: `one of ${words.map((word) => `'${word}'`).join(', ')}`,
    parse: (value) =>
      words.find((word) => typeof value === 'string' && letters(word) === letters(value)),
  };
}

/** Spring takes classes here, and one that was called as a test would say no without a word. */
const errorTest = matching(
  'a function of the error, such as (error) => error instanceof NotFoundException',
  (value) => typeof value === 'function' && !('captureStackTrace' in value),
);

const USE_OPTIONS = new Map<string, ValueType>([
  ...LOAN_OPTIONS,
  ['isolated', flag],
  ['exclusive', flag],
  ['invalidateOn', callback],
]);

const TRANSACTION_OPTIONS = new Map<string, ValueType>([
  ...LOAN_OPTIONS,
  ['isolation', oneOf('read uncommitted', 'read committed', 'repeatable read', 'serializable')],
  ['readOnly', flag],
  [
    'propagation',
    oneOf('required', 'nested', 'requiresNew', 'supports', 'notSupported', 'mandatory', 'never'),
  ],
  ['noRollbackFor', errorTest],
  ['retries', count(0)],
  ['timeoutMillis', timeLimit],
]);

function read(types: Map<string, ValueType>, name: string, options: UsePooledOptions | undefined) {
  return throwingFaults(String(name), (faults): PoolUse & TransactionRules => {
    if (typeof name !== 'string') faults.push(`The name is ${describeValue(name)}, not a string`);
    const key = keyOption(options);
    return { ...readSettings(types, options, faults), name, ...(key !== undefined && { key }) };
  });
}

export function readPoolUse(name: string, options: UsePooledOptions | undefined): PoolUse {
  return read(USE_OPTIONS, name, options);
}

export function readReplicaUse(name: string): PoolUse {
  return { ...read(new Map(), name, undefined), isReplicaRead: true };
}

export function readTransactionUse(name: string, options: TransactionOptions | undefined): PoolUse {
  const { isolation, readOnly, propagation, retries, noRollbackFor, ...use } = read(
    TRANSACTION_OPTIONS,
    name,
    options,
  );
  const rules = { isolation, readOnly, retries, noRollbackFor };
  if (propagation === 'never' || propagation === 'notSupported') {
    const faults = Object.entries(rules)
      .filter(([, value]) => value !== undefined)
      .map(([option]) => `${option} needs a transaction, which '${propagation}' never runs in`);
    if (faults.length > 0) throw new PoolConfigError(name, faults);
  }
  return { ...use, transaction: { ...rules, propagation } };
}
