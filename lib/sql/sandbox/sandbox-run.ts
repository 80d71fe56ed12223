import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolKey } from '../../context/caller.js';
import { listHolders } from '../../core/errors/describe-holders.js';
import { noop } from '../../core/utils/promises.js';
import { Period } from './late-work.js';
import { RealConnection } from './real-connection.js';
import { endedError, HAS_HOLDERS, refusedError, WAS_CLOSED } from './sandbox-errors.js';
import type { SandboxHostClass } from './sandbox-host.interface.js';
import { SandboxConnection } from './sandbox-connection.js';
import { VirtualSession } from './virtual-session.js';

/** A lease often goes back just after the response or the hook that it was for. */
const HOLDERS_MILLIS = 1000;
const POLL_MILLIS = 5;

/** Where a real connection waits for the next test. */
export interface Spares {
  take(): RealConnection | undefined;
  put(real: RealConnection): Promise<void>;
}

/** One sandbox, from its opening to its rollback. */
export class SandboxRun {
  readonly period = new Period();
  /** Its stack shows where it was opened. */
  readonly openedAt = new Error('The open sandbox was opened here');
  readonly opened: Promise<SandboxConnection>;
  private real: RealConnection | undefined = undefined;
  private shared: SandboxConnection | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;

  constructor(
    private readonly poolKey: PoolKey,
    private readonly Host: SandboxHostClass,
    private readonly spares: Spares,
    private readonly onClosed: () => void,
  ) {
    this.opened = this.open();
  }

  /** Set once `close()` has been called. It never rejects. */
  get closed(): Promise<void> | undefined {
    return this.closing;
  }

  assertOpen(): void {
    this.shared?.assertOpen();
    if (this.closing) throw endedError(this.poolKey, WAS_CLOSED);
  }

  async createSession(): Promise<VirtualSession> {
    return new VirtualSession(await this.opened);
  }

  async close(): Promise<void> {
    await (this.closing ??= this.end());
    if (this.shared?.failure) throw this.shared.failure;
  }

  private async open(): Promise<SandboxConnection> {
    await this.holdersLeft();
    const spare = this.spares.take();
    const reused = spare && (await this.begin(spare).catch(noop));
    return (this.shared = reused || (await this.begin(await RealConnection.open(this.poolKey))));
  }

  private async holdersLeft(): Promise<void> {
    const { pool, key } = this.poolKey;
    const deadline = performance.now() + HOLDERS_MILLIS;
    for (;;) {
      const holders = pool.holders().filter((each) => each.key === key);
      if (holders.length === 0) return;
      if (performance.now() < deadline) await sleep(POLL_MILLIS);
      else throw refusedError(this.poolKey, HAS_HOLDERS + listHolders(holders).slice(0, -1));
    }
  }

  private async begin(real: RealConnection): Promise<SandboxConnection> {
    const shared = new SandboxConnection(
      this.poolKey,
      new this.Host(real.object),
      () => void real.close(),
    );
    real.use((cause) => shared.lose(cause));
    try {
      await real.start(() => shared.host.begin());
    } catch (error) {
      await real.close();
      throw error;
    }
    this.real = real;
    return shared;
  }

  private async end(): Promise<void> {
    const { shared, real, poolKey } = this;
    const { pool, key } = poolKey;
    this.period.end();
    // One that failed to open has lent nothing.
    if (shared && real) {
      const dismissed = this.period.runAsLate(() => {
        shared.stop();
        return pool.internals.dismiss(key, () => endedError(poolKey, WAS_CLOSED));
      });
      await this.rollBack(shared, real).catch(() => real.close());
      await dismissed;
    }
    // The pool may have made more meanwhile, to keep its minimum.
    if (shared) void pool.internals.clear(key, true);
    this.onClosed();
  }

  private async rollBack(shared: SandboxConnection, real: RealConnection): Promise<void> {
    if (!shared.isReusable || !real.isFit) return real.close();
    await real.inTime('hookTimeoutMillis', () => shared.rollBack());
    await this.spares.put(real);
  }
}
