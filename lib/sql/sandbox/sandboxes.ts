import { currentContext } from '../../context/async-context.js';
import type { AnyPool } from '../../core/base-generic-object-pool.js';
import { PoolError } from '../../core/index.js';
import type { Substitute } from '../../core/interfaces/pool-internals.interface.js';
import type { KeyedPooledObjectFactory } from '../../core/interfaces/pooled-object-factory.interface.js';
import { noop } from '../../core/utils/promises.js';
import { describePool } from '../../core/utils/text.js';
import { lateWork, type Period } from './late-work.js';
import type { RealConnection } from './real-connection.js';
import { ALREADY_OPEN, endedError, refusedError, WAS_CLOSED } from './sandbox-errors.js';
import type { SandboxHostClass } from './sandbox-host.interface.js';
import { SandboxRun, type Spares } from './sandbox-run.js';
import type { VirtualSession } from './virtual-session.js';

type Key = string | undefined;

/** The sandboxes of one pool. For a key that has one, the pool's objects are virtual connections. */
export class Sandboxes implements Substitute<object> {
  readonly factory: KeyedPooledObjectFactory<object>;
  private readonly runs = new Map<Key, SandboxRun>();
  private readonly periods = new Map<Key, Period[]>();
  private readonly spares = new Map<Key, RealConnection>();
  private readonly virtuals = new WeakMap<object, { session: VirtualSession; period: Period }>();
  private readonly stopWatching = lateWork.watch();

  private constructor(private readonly pool: AnyPool) {
    this.factory = this.inPlaceOf(pool.internals.factory);
    pool.internals.setSubstitute(this);
  }

  /** Throws if the pool is closed. */
  static of(pool: AnyPool): Sandboxes {
    const { isClosed, substitute } = pool.internals;
    if (isClosed)
      throw new PoolError('POOL_CLOSED', pool.name, `${describePool(pool.name)} is closed.`);
    return (substitute as Sandboxes | undefined) ?? new Sandboxes(pool);
  }

  async open(key: Key): Promise<SandboxRun> {
    const { pool } = this;
    const earlier = this.runs.get(key);
    if (!earlier) return this.start(key);
    if (!earlier.closed) throw refusedError({ pool, key }, ALREADY_OPEN, earlier.openedAt);
    await earlier.closed;
    return Sandboxes.of(pool).open(key);
  }

  covers(key: Key): boolean {
    return this.runs.has(key);
  }

  admit(key: Key): void {
    const { pool } = this;
    const isLate =
      lateWork.isFrom(this.periods.get(key) ?? []) ||
      currentContext().leases.some(
        (held) => held.key === key && this.virtuals.get(held.lease.object)?.period.isOver,
      );
    if (isLate) throw endedError({ pool, key }, WAS_CLOSED);
    this.runs.get(key)?.assertOpen();
  }

  async close(): Promise<void> {
    await Promise.all([...this.runs.values()].map((run) => run.close().catch(noop)));
    await Promise.all([...this.spares.values()].map((real) => real.close()));
    this.stopWatching();
  }

  private async start(key: Key): Promise<SandboxRun> {
    const { pool } = this;
    const Host = pool.internals.factory.sandbox as SandboxHostClass;
    const run = new SandboxRun({ pool, key }, Host, this.sparesOf(key), () =>
      this.runs.delete(key),
    );
    this.runs.set(key, run);
    // No real connection is lent from here on. Borrowers wait for a virtual one.
    void pool.internals.clear(key, true);
    try {
      await run.opened;
    } catch (error) {
      await run.close();
      throw error;
    }
    if (!this.periods.has(key)) this.periods.set(key, []);
    this.periods.get(key)!.push(run.period);
    return run;
  }

  private sparesOf(key: Key): Spares {
    const take = () => {
      const real = this.spares.get(key);
      this.spares.delete(key);
      return real;
    };
    const put = async (real: RealConnection) => {
      await real.keep(() => void take()?.close());
      this.spares.set(key, real);
    };
    return { take, put };
  }

  private inPlaceOf(own: KeyedPooledObjectFactory<object>): KeyedPooledObjectFactory<object> {
    const sessionOf = (object: object) => this.virtuals.get(object)?.session;
    return {
      create: async (context) => {
        const run = this.runs.get(context.key);
        if (!run) return own.create(context);
        const session = await run.createSession();
        this.virtuals.set(session.connection.object, { session, period: run.period });
        return session.connection.object;
      },
      destroy: (object, reason) => sessionOf(object)?.close() ?? own.destroy?.(object, reason),
      validate: (object) => sessionOf(object)?.isUsable ?? own.validate?.(object) ?? true,
      activate: (object) => own.activate?.(object),
      passivate(object) {
        const session = sessionOf(object);
        if (session?.isUsable === false) throw new Error('The borrower closed this connection.');
        return session ? session.reset() : own.passivate?.(object);
      },
      lastActiveAt: (object) => own.lastActiveAt?.(object) ?? Infinity,
    };
  }
}
