import { describePoolKey, type PoolKey } from '../../context/caller.js';
import type { Terms } from './sandbox-host.interface.js';
import type { VirtualTransaction } from './virtual-transaction.js';

export interface Savepoint {
  readonly owner: VirtualTransaction;
  /** The app's name for it. The one that stands for a `BEGIN` has none. */
  readonly label: string | undefined;
  readonly depth: number;
  readonly terms: Terms;
  /** Who may have written since it was made, and before the next one was. */
  readonly writers: Set<VirtualTransaction>;
  isReleased: boolean;
}

/**
 * The savepoints of the real transaction. They get names of the sandbox's own, since two virtual
 * connections may use the same, and one is released only when nobody else's is above it.
 */
export class SavepointStack {
  private readonly stack: Savepoint[] = [];

  constructor(
    private readonly poolKey: PoolKey,
    private readonly run: (text: string) => Promise<unknown>,
  ) {}

  /** The transaction whose rollback would undo a statement that ran now. */
  get innermost(): VirtualTransaction | undefined {
    return this.stack.at(-1)?.owner;
  }

  /** Without a label, the one that stands for its `BEGIN`. */
  find(owner: VirtualTransaction, label?: string): Savepoint | undefined {
    return this.stack.findLast(
      (each) => each.owner === owner && each.label === label && !each.isReleased,
    );
  }

  hasOthersThan(owner: VirtualTransaction): boolean {
    return this.stack.some((each) => each.owner !== owner && !each.isReleased);
  }

  noteWrite(writer: VirtualTransaction): void {
    this.stack.at(-1)?.writers.add(writer);
  }

  async push(owner: VirtualTransaction, label?: string): Promise<void> {
    const depth = this.stack.length;
    await this.run(nameOf(depth));
    this.stack.push({
      owner,
      label,
      depth,
      terms: owner.terms,
      writers: new Set(),
      isReleased: false,
    });
  }

  /** Releases it and its owner's later ones. */
  async release(savepoint: Savepoint): Promise<void> {
    const { stack } = this;
    for (const each of stack.slice(savepoint.depth))
      each.isReleased ||= each.owner === savepoint.owner;
    const kept = stack.findLastIndex(({ isReleased }) => !isReleased) + 1;
    if (kept === stack.length) return;
    for (const { writers } of stack.splice(kept)) writers.forEach((each) => this.noteWrite(each));
    await this.run(`RELEASE ${nameOf(kept)}`);
  }

  /** What this undoes of others' work is never lost in silence. */
  async rollBackTo(savepoint: Savepoint): Promise<void> {
    const { owner, writers, depth } = savepoint;
    const undone = new Set(writers);
    writers.clear();
    for (const above of this.stack.splice(depth + 1)) {
      above.writers.forEach((each) => undone.add(each));
      if (!above.isReleased) undone.add(above.owner);
    }
    undone.delete(owner);
    for (const other of undone) other.noteUndoneBy(owner);
    const committed = [...undone].find(({ isCommitted }) => isCommitted);
    if (committed) this.warn(owner, committed);
    await this.run(`ROLLBACK TO ${nameOf(depth)}`);
  }

  private warn(owner: VirtualTransaction, other: VirtualTransaction): void {
    process.emitWarning(
      `${describePoolKey(this.poolKey)}: a rollback of ${owner.name} also undid what ${other.name} ` +
        'wrote while that transaction was waiting. Outside a sandbox, that write would have stayed.',
      { code: 'POOL_SANDBOX' },
    );
  }
}

const nameOf = (depth: number) => `SAVEPOINT nestjs_pool_sandbox_${depth}`;
