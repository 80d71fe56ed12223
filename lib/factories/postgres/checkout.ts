import type { Client, PoolClient, QueryResult } from 'pg';
import { whenLevelMayOpen } from '../sql/run-transaction.js';
import { TransactionLevel } from '../sql/transaction-level.js';
import { postgresDialect } from './postgres.dialect.js';
import { parseTransactionStatement, type TransactionStatement } from './transaction-statement.js';

/** Passes any of the forms of pg's `query` through. */
export function forwardQuery(db: Client, args: unknown[]): unknown {
  return (db as { query(...args: unknown[]): unknown }).query(...args);
}

/**
 * What an ORM takes for a connection of its own. All of a lease's checkouts share one session, so
 * each one's BEGIN opens a level, and its COMMIT or ROLLBACK can end only that level.
 */
export class Checkout {
  private readonly levels: TransactionLevel<Client>[] = [];

  constructor(private readonly db: Client) {}

  asClient(): PoolClient {
    const own = {
      query: (...args: unknown[]) => this.query(args),
      release: (broken?: unknown) => this.release(broken),
    };
    return new Proxy(this.db, {
      get(db, name) {
        if (name === 'query' || name === 'release') return own[name];
        return Reflect.get(db, name) as unknown;
      },
    }) as PoolClient;
  }

  private query(args: unknown[]): unknown {
    const statement = parseTransactionStatement(args[0]);
    if (!statement) return forwardQuery(this.db, args);

    const result = this.run(statement);
    const callback = args.at(-1);
    if (typeof callback !== 'function') return result;
    void result.then(
      (value) => void callback(null, value),
      (error: unknown) => void callback(error),
    );
    return undefined;
  }

  private async run({ command, modes }: TransactionStatement): Promise<Partial<QueryResult>> {
    if (command === 'BEGIN') {
      await this.begin(modes);
    } else if (command === 'ROLLBACK') {
      // ORMs also send this after a failed COMMIT, when no level is left to end.
      await this.levels.pop()?.rollback();
    } else {
      const level = this.levels.pop();
      if (!level) throw new Error('COMMIT needs a BEGIN on the same client from connect().');
      await level.commit();
    }
    return { command, rowCount: null, rows: [], fields: [] };
  }

  private async begin(modes: string): Promise<void> {
    // The turn is not kept: an ORM's callback runs outside it, and its callees would wait for ever.
    const { level, begun } = await whenLevelMayOpen(this.db, async () => {
      const level = new TransactionLevel(this.db, postgresDialect);
      return { level, begun: level.begin(modes) };
    });
    await begun;
    this.levels.push(level);
  }

  private release(broken: unknown): void {
    const unfinished = this.levels.splice(0).reverse();
    if (broken) {
      // pg's way of asking for a connection to be thrown away. The lease may be over already.
      new Promise((resolve) => resolve(this.db.end())).catch(() => {});
    }
    void (async () => {
      for (const level of unfinished) await level.rollback();
    })();
  }
}
