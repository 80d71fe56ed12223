import type { DestroyReason } from '../interfaces/pooled-object-factory.interface.js';
import { Link } from '../utils/linked-list.js';
import type { Partition } from './partition.js';
import type { PoolLease } from './pool-lease.js';

/**
 * `preparing`: an activate, validate or passivate hook has it. `testing`: the same, while it keeps
 * its place among the idle. `destroyed` begins when the destroy does, and is final.
 */
type EntryState = 'creating' | 'preparing' | 'idle' | 'testing' | 'lent' | 'destroyed';

/** One slot of the pool, from before its object is made until after that object is destroyed. */
export class PoolEntry<T extends object> {
  state: EntryState = 'creating';
  /** Set once the state has left `creating`. */
  object: T = undefined!;
  /** Set exactly while the state is `lent`. */
  lease: PoolLease<T> | undefined = undefined;
  /** Set when the object must go but is busy. Whoever has it destroys it when done. */
  doom: DestroyReason | undefined = undefined;
  /** What the object gave as the cause of its death. */
  causeOfDeath: unknown = undefined;
  /** Another key's entry, which inherits this one's share of `maxTotal` once it is destroyed. */
  heir: PoolEntry<T> | undefined = undefined;
  uses = 0;
  idleSince = 0;
  expiresAt = Infinity;
  /** The evictor's last pass over this entry. */
  examinedInPass = 0;
  /** Its place in one of its key's lists, and in one of the whole pool's. */
  readonly keyLink = new Link<PoolEntry<T>>(this);
  readonly poolLink = new Link<PoolEntry<T>>(this);

  constructor(readonly partition: Partition<T>) {}
}
