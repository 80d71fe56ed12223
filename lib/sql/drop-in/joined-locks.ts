import { BranchQueue, type Waiter } from '../../context/branch-queue.js';
import { type Caller, describeCaller, type PoolKey } from '../../context/caller.js';
import { type Syntax, tokensOf } from '../scanner.js';
import type { Statement } from '../statement.js';

const LOCKING =
  /\bfor\s+(?:no\s+key\s+|key\s+)?(?:update|share)\b|\bin\s+share\s+mode\b|advisory_xact_lock|^\s*lock\b/i;
const WRITING = /\b(?:update|delete|insert|replace|merge)\b/i;
const BEFORE_TABLE = /^(?:from|join|update|into|table|only|lock)$/i;

/** No table has this name. */
const SAVEPOINTS = ' savepoints';

/** What a statement locks or writes, by the names of its tables. */
export interface Access {
  readonly locks: boolean;
  readonly names: readonly string[];
}

/** A joined transaction. */
export interface Contender extends Caller {
  readonly beganAt: number;
}

/**
 * The server's row locks do not hold back transactions that share its session, so those that have
 * joined one take turns here. A turn starts at the first locking read or savepoint. One that begins
 * during another's turn may be inside that one's callback, so it waits only for the same table's lock.
 */
export class JoinedLocks {
  private readonly holders = new Map<Contender, { since: number; names: Set<string> }>();
  private readonly waiting: BranchQueue<Waiter & { caller: Contender; access: Access }>;
  private clock = 0;

  constructor(
    private readonly syntax: Syntax | undefined,
    poolKey: PoolKey | undefined,
  ) {
    this.waiting = new BranchQueue(poolKey);
  }

  /** Orders the starts of transactions and of turns. */
  now(): number {
    return this.clock++;
  }

  /** Gives nothing for a statement that never waits. */
  accessOf({ text = '', controls }: Statement): Access | undefined {
    if (controls?.some(({ kind }) => kind === 'savepoint'))
      return { locks: true, names: [SAVEPOINTS] };
    const mayMatter = LOCKING.test(text) || (this.holders.size > 0 && WRITING.test(text));
    if (!mayMatter || !this.syntax) return undefined;
    const tokens = tokensOf(text, this.syntax).filter((token) => !token.startsWith("'"));
    const code = tokens.join(' ');
    const locks = LOCKING.test(code);
    return locks || WRITING.test(code) ? { locks, names: tablesIn(tokens) } : undefined;
  }

  /** Returns whether the statement may be sent now. */
  tryAcquire(contender: Contender, { locks, names }: Access): boolean {
    let own = this.holders.get(contender);
    for (const [holder, held] of this.holders) {
      if (holder === contender) continue;
      const overlaps = names.some((name) => held.names.has(name));
      const isBeside = contender.beganAt < held.since;
      if (locks ? overlaps || (isBeside && !own) : overlaps && isBeside && !own) return false;
    }
    if (!locks) return true;
    if (!own) this.holders.set(contender, (own = { since: this.now(), names: new Set() }));
    for (const name of names) own.names.add(name);
    return true;
  }

  /** Starts `waiter` once `tryAcquire()` has succeeded for it. Returns the way to withdraw it. */
  wait(waiter: Waiter & { caller: Contender; access: Access }): () => boolean {
    if (!this.waiting.first) this.block();
    return this.waiting.push(waiter);
  }

  release(contender: Contender): void {
    if (!this.holders.delete(contender)) return;
    const { waiting } = this;
    while (waiting.first && this.tryAcquire(waiting.first.caller, waiting.first.access))
      waiting.shift()!.start();
    this.block();
  }

  private block(): void {
    this.waiting.block(() => {
      const [holder = { holder: undefined }] = this.holders.keys();
      return `the lock or savepoint of an ORM's transaction in ${describeCaller(holder)}`;
    });
  }
}

/** A statement with no table, such as one that takes an advisory lock, gets the empty name. */
function tablesIn(tokens: string[]): string[] {
  const names: string[] = [];
  for (let at = 1; at < tokens.length; at++) {
    if (!BEFORE_TABLE.test(tokens[at - 1]!) || /^(?:for|key)$/i.test(tokens[at - 2] ?? ''))
      continue;
    if (BEFORE_TABLE.test(tokens[at]!) || tokens[at] === '(') continue;
    while (tokens[at + 1] === '.' && at + 2 < tokens.length) at += 2;
    names.push(tokens[at]!.replace(/["`]/g, '').toLowerCase());
  }
  return names.length > 0 ? names : [''];
}
