import { Deadlines } from '../utils/deadlines.js';
import { closedError } from './borrow-errors.js';
import type { PoolEngine } from './pool-engine.js';

/** Closes the pool: turns waiters away, lets holders finish, and revokes those that do not. */
export class Closer<T extends object> {
  private finished: Promise<void> | undefined;
  private finish: (() => void) | undefined;
  private readonly cancellations: (() => void)[] = [];

  constructor(private readonly engine: PoolEngine<T>) {}

  /** A later call joins the first, and its time limit applies as well. */
  close(timeoutMillis: number): Promise<void> {
    if (!this.finished) {
      this.finished = new Promise((resolve) => (this.finish = resolve));
      // The hooks' timers do not keep the process alive, and destroys can outlast the time limit.
      this.after(Infinity);
      this.stopServing();
    }
    if (this.finish) this.after(timeoutMillis);
    this.finishIfEmpty();
    return this.finished;
  }

  finishIfEmpty(): void {
    if (!this.finish || !this.engine.inventory.isEmpty) return;
    for (const cancel of this.cancellations) cancel();
    this.finish();
    this.finish = undefined;
  }

  private stopServing(): void {
    const { engine } = this;
    const { creator, destroyer, inventory, waitingRoom } = engine;
    const error = closedError(engine);
    engine.closed = true;
    engine.maintenance.stop();
    engine.topUp.stop();
    const partitions = [...inventory.partitions.values()];
    for (const { waiters } of partitions) {
      while (waiters.first) waitingRoom.reject(waiters.first.value, error);
    }
    for (const partition of partitions) engine.dispatcher.dispatch(partition);
    creator.limit.giveUp(error);
    for (const entry of inventory.idle.toArray()) void destroyer.retire(entry, 'closed');
  }

  private revokeWhatIsLeft(): void {
    const { engine } = this;
    for (const lease of engine.holders.leases()) engine.leaks.revokeAtShutdown(lease);
    for (const entry of engine.inventory.entries) entry.doom ??= 'closed';
    engine.hooks.limit.giveUp(closedError(engine));
  }

  private after(millis: number): void {
    this.cancellations.push(new Deadlines(millis, true).start(() => this.revokeWhatIsLeft()));
  }
}
