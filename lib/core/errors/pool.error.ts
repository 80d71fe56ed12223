export type PoolErrorCode =
  | 'POOL_TIMEOUT'
  | 'POOL_EXHAUSTED'
  | 'POOL_QUEUE_FULL'
  | 'POOL_OVERLOADED'
  | 'POOL_CREATE_FAILED'
  | 'POOL_CLOSED'
  | 'POOL_CONFIG_INVALID'
  | 'POOL_NOT_FOUND'
  | 'POOL_KEY_REQUIRED'
  | 'CALL_CANCELLED'
  | 'LEASE_ENDED'
  | 'NO_POOL_SCOPE'
  | 'SANDBOX_ENDED'
  | 'SANDBOX_REFUSED'
  | 'REPLICA_READ_ONLY'
  | 'SESSION_MISMATCH'
  | 'TRANSACTION_ABORTED'
  | 'TRANSACTION_PROPAGATION'
  | 'TRANSACTION_OUTCOME_UNKNOWN';

/** Every error that this package raises. Tell them apart by `code`, not by message. */
export class PoolError extends Error {
  override readonly name: string = 'PoolError';
  /** The borrower that was refused, or whose lease has ended, if it has a name. */
  declare readonly holder?: string;
  /** @internal The message with the statements concerned. Only for the log: apps send messages to clients. */
  declare readonly logText?: string;

  constructor(
    readonly code: PoolErrorCode,
    /** The name of the pool concerned, if there is one. */
    readonly pool: string | undefined,
    message: string,
    options?: { cause?: unknown; holder?: string; logText?: string },
  ) {
    super(message, options?.cause === undefined ? undefined : { cause: options.cause });
    if (options?.holder !== undefined) this.holder = options.holder;
    if (options?.logText) Object.defineProperty(this, 'logText', { value: options.logText });
  }

  /** @internal Prisma replaces a driver's error with its own, and keeps only the code, the message and this. */
  get meta() {
    const meta = { pool: this.pool, holder: this.holder };
    return Object.defineProperty(meta, 'logText', { value: this.logText });
  }
}
