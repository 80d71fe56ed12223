import { PoolError, type PoolErrorCode } from '../../core/index.js';

/** Why a pool could not serve, through no fault of the caller's. */
export interface Refusal {
  code: PoolErrorCode;
  message: string;
  logText?: string | undefined;
  pool?: string | undefined;
  holder?: string | undefined;
}

type Thrown = Record<string, unknown>;

const REFUSAL_CODES: ReadonlySet<unknown> = new Set<PoolErrorCode>([
  'POOL_TIMEOUT',
  'POOL_EXHAUSTED',
  'POOL_QUEUE_FULL',
  'POOL_OVERLOADED',
  'POOL_CREATE_FAILED',
  'POOL_CLOSED',
  'CALL_CANCELLED',
]);

/** Ends the search in a chain of causes that loops. */
const MAX_DEPTH = 8;

/** Finds a pool's refusal in what was thrown, however an ORM has wrapped or copied it. */
export function findRefusal(thrown: unknown): Refusal | undefined {
  let error = thrown;
  for (let depth = 0; depth < MAX_DEPTH && typeof error === 'object' && error; depth++) {
    const refusal = asRefusal(error as Thrown);
    if (refusal) return refusal;
    error = unwrap(error as Thrown);
  }
  return undefined;
}

function asRefusal(error: Thrown): Refusal | undefined {
  if (error.name === 'PrismaClientKnownRequestError') return fromPrisma(error);
  if (!REFUSAL_CODES.has(error.code)) return undefined;
  // MikroORM and TypeORM copy every field. Other libraries use some of these codes, with no `pool`.
  if (Object.hasOwn(error, 'pool')) return (error.driverError ?? error) as Refusal;
  // The promise API of an older mysql2 copies only the code and the message.
  const { code, message } = error as unknown as Refusal;
  const pool = 'sqlMessage' in error ? /^Pool "(.+?)"/.exec(message)?.[1] : undefined;
  return pool === undefined ? undefined : { code, message, pool };
}

/** Prisma keeps an error's code, message and `meta`, and drops the error. */
function fromPrisma(error: Thrown): Refusal | undefined {
  const message = String(error.message).trim();
  // Its own limit on the wait for a transaction's connection is 2 s, so it usually ends first.
  if (error.code === 'P2028' && message.includes('Unable to start a transaction')) {
    return { code: 'POOL_TIMEOUT', message };
  }
  if (!REFUSAL_CODES.has(error.code)) return undefined;
  const { pool, holder, logText } = (error.meta ?? {}) as Partial<Refusal>;
  return { code: error.code as PoolErrorCode, message, logText, pool, holder };
}

/** An error of the app's own class is left as it is: the app has chosen how to answer. */
function unwrap(error: Thrown): unknown {
  const isWrapper =
    error.constructor === Error ||
    error.name === 'AbortError' ||
    error instanceof PoolError ||
    'query' in error ||
    'sql' in error;
  // In TypeORM's errors, in Sequelize's, and in Drizzle's.
  return isWrapper ? (error.driverError ?? error.original ?? error.cause) : undefined;
}
