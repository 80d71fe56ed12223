import { BranchQueue } from './branch-queue.js';
import { type Caller, describeCaller, type PoolKey } from './caller.js';

/** Who waits for each subject, apart from the callees of its holder. */
const outermostQueues = new WeakMap<object, BranchQueue>();

/** One caller's exclusive use of a subject. Its own callees queue inside it, so it is re-entrant. */
export class HeldLock {
  readonly callees: BranchQueue;
  private wasReleased = false;

  private constructor(
    readonly subject: object,
    readonly queue: BranchQueue,
    /** The caller's lock on the same subject. */
    readonly parent: HeldLock | undefined,
    /** The caller's lock on any subject. */
    readonly outer: HeldLock | undefined,
    poolKey: PoolKey | undefined,
  ) {
    this.callees = new BranchQueue(poolKey);
  }

  get isHeld(): boolean {
    return !this.wasReleased;
  }

  /** Resolves when nobody else holds `subject`. `held` is the lock in the caller's context. */
  static acquire(
    subject: object,
    held: HeldLock | undefined,
    caller: Caller,
    poolKey?: PoolKey,
  ): Promise<HeldLock> {
    let outer = held;
    while (outer && !outer.isHeld) outer = outer.outer;
    let parent = outermostQueues.has(subject) ? outer : undefined;
    while (parent && !(parent.isHeld && parent.subject === subject)) parent = parent.outer;
    if (!outermostQueues.has(subject)) outermostQueues.set(subject, new BranchQueue(poolKey));
    const queue = parent?.callees ?? outermostQueues.get(subject)!;

    return new Promise((resolve, refuse) => {
      const start = () => {
        queue.block(() => `the turn of ${describeCaller(caller)}`);
        resolve(new HeldLock(subject, queue, parent, outer, poolKey));
      };
      if (queue.isBlocked) queue.push({ caller, start, refuse });
      else start();
    });
  }

  /** Callees that were not awaited keep the lock until the last of them has released its own. */
  release(): void {
    this.wasReleased = true;
    HeldLock.passOn(this);
  }

  private static passOn(released: HeldLock): void {
    let lock: HeldLock | undefined = released;
    for (; lock && !lock.isHeld && !lock.callees.isBlocked; lock = lock.parent) {
      lock.queue.unblock();
      lock.queue.shift()?.start();
    }
  }
}
