import { AsyncLocalStorage } from 'node:async_hooks';
import type { Dialect } from './dialects.js';
import { type Frame, Ledger } from './ledger.js';
import type { Node } from './trees.js';

/** For the factory's `session`. */
export const tenants = new AsyncLocalStorage<number>();

/** On the global timers, which a fake clock replaces. */
export const pause = (millis: number) => new Promise((resolve) => setTimeout(resolve, millis));

/** The app that a tree runs in: what `useApps()` starts, and a little more. */
export interface TreeApp {
  pools;
  pool;
  orm;
  run;
  transact;
  injected;
  transaction;
  dialect: Dialect;
}

/** What a node inherits from the code around it. */
export interface Site {
  /** The handle that the nearest call was given. */
  db?: any;
  frame?: Frame;
  /** Set if `db` is a bare connection from `pool.use()`, which nothing guards once it is back. */
  isBare?: boolean;
  /** Set if the nearest call does not await this branch. */
  isDetached?: boolean;
  /** The client of the nearest ORM transaction, with that frame and those of its savepoints. */
  client?: { db: any; frames: Frame[]; failedRollbacks: unknown[] };
  /** The `maxWaitMillis` that the nearest call asked for. */
  patienceMillis?: number;
}

export type Performer = (run: TreeRun, node: Node, site: Site) => unknown;

/** Runs a tree to the end of its last branch, and writes what happens in a ledger. */
export class TreeRun {
  readonly errors: any[] = [];
  readonly firedHooks = new Set<number>();
  readonly ledger: Ledger;
  private readonly branches = new Set<Promise<unknown>>();

  constructor(
    readonly app: TreeApp,
    private readonly performers: Record<string, Performer>,
    readonly newId: () => number,
  ) {
    this.ledger = new Ledger(newId);
  }

  async finish(root: Node): Promise<void> {
    await this.visit(root, {}).catch(() => {});
    while (this.branches.size > 0) await Promise.allSettled(this.branches);
  }

  visit(node: Node, site: Site): Promise<unknown> {
    const branch = (async () => this.performers[node.kind]!(this, node, site))();
    const forget = () => this.branches.delete(branch);
    this.branches.add(branch);
    branch.then(forget, (error) => (this.errors.push(error), forget()));
    return branch;
  }

  /** Runs `work` as the frame that `begin` opens around it, and records how that ends. */
  async enter(frame: Frame, begin: (work) => Promise<unknown>, work: (db) => Promise<unknown>) {
    try {
      await begin(async (db) => {
        frame.noteStart();
        try {
          await work(db);
          frame.hasReturned = true;
        } finally {
          // Only a managed transaction refuses what comes after its failure.
          frame.hasReturned ||= frame.kind !== 'managed';
        }
      });
      frame.outcome = 'resolved';
    } catch (error) {
      frame.outcome = 'rejected';
      throw error;
    }
  }

  async write(db, { frame }: Site, clientFrames: Frame[] = []) {
    const tenant = this.app.dialect.isPostgres ? tenants.getStore() : undefined;
    const write = this.ledger.ask({ kind: 'write', tenant, frame, clientFrames });
    await db.query(this.app.dialect.insert(write.id));
    this.ledger.acknowledge(write);
  }
}
