import { clearTimeout, setTimeout } from 'node:timers';
import type { PoolKey } from '../../context/caller.js';
import { orInfinity } from '../../core/config/value-types.js';
import type { KeyedCreateContext } from '../../core/interfaces/pooled-object-factory.interface.js';
import { abortable } from '../../core/utils/abortable.js';
import { detached } from '../../core/utils/detached.js';
import { noop } from '../../core/utils/promises.js';

/** Long enough for the next test to find it, and short enough not to outstay the tests. */
const KEEP_MILLIS = 5000;
const LONGEST_WAIT_MILLIS = 30_000;

/** A connection from the pool's own factory. It is outside the pool, whose slots are all needed. */
export class RealConnection {
  private created: object | undefined = undefined;
  private isUnfit = false;
  private onDeath: (cause: unknown) => void = noop;
  private timer: NodeJS.Timeout | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;

  private constructor(private readonly poolKey: PoolKey) {}

  static async open(poolKey: PoolKey): Promise<RealConnection> {
    const real = new RealConnection(poolKey);
    const retire = () => void (real.isUnfit = true);
    const invalidate = (cause: unknown) => (retire(), real.onDeath(cause));
    await real.inTime('createTimeoutMillis', async (signal) => {
      const { key, pool } = poolKey;
      const context = { signal, invalidate, retire, ...(key && { key }) } as KeyedCreateContext;
      real.created = await detached(() => pool.internals.factory.create(context));
      if (signal.aborted) await real.close();
    });
    return real;
  }

  get object(): object {
    return this.created!;
  }

  get isFit(): boolean {
    return !this.isUnfit;
  }

  /** It is a sandbox's from now on. */
  use(onDeath: (cause: unknown) => void): void {
    clearTimeout(this.timer);
    this.onDeath = onDeath;
  }

  /** Readies it as the pool would, and then calls `begin`. */
  start(begin: () => Promise<void>): Promise<void> {
    const { factory } = this.poolKey.pool.internals;
    return this.inTime('hookTimeoutMillis', async () => {
      await factory.activate?.(this.object);
      await begin();
    });
  }

  /** Resets it as the pool would, and keeps it for a while. */
  async keep(onExpired: () => void): Promise<void> {
    const { factory } = this.poolKey.pool.internals;
    this.onDeath = noop;
    await this.inTime('hookTimeoutMillis', async () => factory.passivate?.(this.object));
    this.timer = detached(() => setTimeout(onExpired, KEEP_MILLIS)).unref();
  }

  /** Rejects if `work` outlasts one of the pool's limits. */
  async inTime(
    option: 'createTimeoutMillis' | 'hookTimeoutMillis',
    work: (signal: AbortSignal) => Promise<unknown>,
  ): Promise<void> {
    const limits = this.poolKey.pool.config as Record<typeof option, number>;
    const millis = Math.min(orInfinity(limits[option]), LONGEST_WAIT_MILLIS);
    const deadline = new AbortController();
    const giveUp = () => deadline.abort(new Error(`The server did not answer in ${millis} ms.`));
    const timer = setTimeout(giveUp, millis);
    await abortable(deadline.signal, work(deadline.signal), noop).finally(() =>
      clearTimeout(timer),
    );
  }

  /** The server rolls back, and a running statement is stopped. Never rejects. */
  close(): Promise<void> {
    const { factory } = this.poolKey.pool.internals;
    this.use(noop);
    this.isUnfit = true;
    const destroy = async () => factory.destroy?.(this.object, 'closed');
    return (this.closing ??= destroy().then(noop, noop));
  }
}
