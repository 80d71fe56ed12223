import { BadRequestException, GoneException } from '@nestjs/common';
import { findUselessSettings } from '../../core/config/find-useless-settings.js';
import type { EngineConfig } from '../../core/config/resolved-config.interface.js';
import { type GenericObjectPool, PoolConfigError } from '../../core/index.js';
import { describeValue, quote } from '../../core/utils/text.js';
import type { AnyPool } from '../../nest/pool-locator.js';
import { DataSource } from '../../sql/data-source.js';
import { duration, nameHolder } from '../wording.js';

const RESIZABLE = ['maxTotal', 'maxTotalPerKey', 'minIdle'];

export interface Change {
  /** Follows the pool's name, as in `was paused`. */
  text: string;
  holder?: string | undefined;
  /** Sentences on what the change will not achieve. */
  caveats?: string[];
}

function resize(pool: AnyPool, query: URLSearchParams): Change {
  const names = RESIZABLE.filter((name) => query.get(name)?.trim());
  if (names.length === 0) throw new BadRequestException(`Give one of ${RESIZABLE.join(', ')}.`);
  const before = pool.config as Record<string, number>;
  try {
    pool.reconfigure(Object.fromEntries(names.map((name) => [name, query.get(name)])));
  } catch (error) {
    if (!(error instanceof PoolConfigError)) throw error;
    throw new BadRequestException(`${error.faults.join('. ')}.`);
  }
  const after = pool.config as Record<string, number>;
  const steps = names.map((name) => `${name} from ${before[name]} to ${after[name]}`);
  return { text: `was resized (${steps.join(', ')})`, caveats: findCaveats(pool, before, names) };
}

/** The limits that were given in vain, and those that the new ones have put out of reach. */
function findCaveats({ config, internals }: AnyPool, before: object, names: string[]): string[] {
  const useless = (inForce: object, own = inForce) =>
    findUselessSettings(
      { config: inForce as EngineConfig, abandoned: internals.abandoned },
      { config: own },
    );
  const after = config as Record<string, number>;
  const given = useless(after, Object.fromEntries(names.map((name) => [name, after[name]])));
  const known = useless(before).filter((text) => !given.includes(text));
  const caveats = useless(after).filter((text) => !known.includes(text));
  const { budget } = internals.stats();
  if (budget && internals.capsOf(undefined).total > budget.maxTotal) {
    caveats.push(`The budget ${quote(budget.name)} allows only ${budget.maxTotal} in all`);
  }
  return caveats;
}

function clear(pool: AnyPool, query: URLSearchParams): Change {
  const lent = query.get('lent') === 'true';
  // The objects leave the pool at once. Closing them can take long, and the pool logs what fails.
  void (pool as GenericObjectPool<object>).clear({ lent });
  return { text: `was cleared of its ${lent ? 'idle and lent' : 'idle'} objects` };
}

function revoke(pool: AnyPool, query: URLSearchParams): Change {
  const lease = pool.holders().find(({ id }) => String(id) === query.get('lease'));
  if (!lease) throw new GoneException('That lease has already ended.');
  void pool.revoke(lease.id);
  const { holder, heldMillis } = lease;
  return {
    text: `had a lease revoked (${nameHolder(holder)}, held for ${duration(heldMillis)})`,
    holder,
  };
}

function cancel(pool: AnyPool, query: URLSearchParams): Change {
  const lease = pool.internals.leases().find(({ id }) => String(id) === query.get('lease'));
  const { holder, sql } = lease?.describe(performance.now()) ?? {};
  // While the operator was deciding, the holder may have gone on to another statement.
  const isSame = !query.has('statement') || query.get('statement') === sql?.statement;
  if (sql?.state !== 'running' || !isSame)
    throw new GoneException('That statement has already ended.');
  if (!DataSource.find(pool)?.cancelStatement(lease!)) {
    throw new BadRequestException(
      "That statement cannot be cancelled: it ends a transaction, is one of several or the pool's own, or runs on a lease from borrow() or use(). Revoke would stop it.",
    );
  }
  const running = `${quote(sql.statement ?? '')}, running for ${duration(sql.forMillis)}`;
  return { text: `had a statement cancelled (${nameHolder(holder)}, ${running})`, holder };
}

export function applyChange(pool: AnyPool, query: URLSearchParams): Change {
  if (pool.internals.isClosed) throw new GoneException('The pool is closed.');
  const action = query.get('action');
  switch (action) {
    case 'resize':
      return resize(pool, query);
    case 'pause':
      pool.pause();
      return { text: 'was paused' };
    case 'resume':
      pool.resume();
      return { text: 'was resumed' };
    case 'clear':
      return clear(pool, query);
    case 'revoke':
      return revoke(pool, query);
    case 'cancel':
      return cancel(pool, query);
    default:
      throw new BadRequestException(
        `The action is ${describeValue(action)}, but must be resize, pause, resume, clear, revoke or cancel.`,
      );
  }
}
