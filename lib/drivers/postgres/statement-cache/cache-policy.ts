import type { Client } from 'pg';
import {
  callback,
  count,
  type Count,
  flag,
  type Flag,
  type ValueType,
} from '../../../core/config/value-types.js';
import type { StatementCacheStats } from '../../../core/interfaces/pool-stats.interface.js';

export interface StatementCacheOptions {
  /**
   * Has each connection prepare the statements with parameters that it sees repeatedly. A function
   * of a statement's text chooses which of them. Default: `false`.
   */
  poolPreparedStatements?: Flag | ((text: string) => boolean);
  /** The most statements that a connection keeps prepared on the server. Default: 256. */
  maxOpenPreparedStatements?: Count;
}

export const STATEMENT_CACHE_OPTIONS: Record<keyof StatementCacheOptions, ValueType> = {
  poolPreparedStatements: {
    allowed: "true, false or a function of a statement's text",
    parse: (value) => callback.parse(value) ?? flag.parse(value),
  },
  // A statement and its guard.
  maxOpenPreparedStatements: count(2),
};

/** What the caches of one factory's connections share. */
export class CachePolicy {
  readonly stats: StatementCacheStats = { hitCount: 0, missCount: 0, resentCount: 0 };
  /** The addresses of proxies that do not track prepared statements. */
  private readonly untracked = new Set<string>();
  private hasChooserThrown = false;

  private constructor(
    private readonly chooser: ((text: string) => boolean) | undefined,
    readonly limit: number,
  ) {}

  /** Takes options that have been parsed. */
  static from(options: StatementCacheOptions): CachePolicy | undefined {
    const { poolPreparedStatements: choice, maxOpenPreparedStatements: limit = 256 } = options;
    if (!choice) return undefined;
    return new CachePolicy(typeof choice === 'function' ? choice : undefined, Number(limit));
  }

  accepts(text: string, client: Client): boolean {
    if (this.untracked.has(addressOf(client))) return false;
    try {
      return !this.chooser || this.chooser(text);
    } catch (error) {
      if (!this.hasChooserThrown) {
        const kind = error instanceof Error ? error.name : typeof error;
        warn(`The poolPreparedStatements function threw (${kind}), so a statement is not cached.`);
      }
      this.hasChooserThrown = true;
      return false;
    }
  }

  /** A proxy has shown that it does not keep a client's statements. */
  giveUpOn(client: Client): void {
    const address = addressOf(client);
    if (this.untracked.has(address)) return;
    this.untracked.add(address);
    warn(
      `poolPreparedStatements is now off for ${address}, a proxy that does not keep prepared statements. ` +
        'In PgBouncer 1.21 or later, set max_prepared_statements.',
    );
  }
}

function addressOf({ host, port }: Client): string {
  return `${host}:${port}`;
}

function warn(message: string): void {
  process.emitWarning(message, { code: 'POOL_STATEMENT_CACHE' });
}
