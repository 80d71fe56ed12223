import { startTimer } from '../utils/detached.js';
import { allFinished, noop } from '../utils/promises.js';
import { closedError } from './borrow-errors.js';
import type { Partition } from './partition.js';
import type { PoolEngine } from './pool-engine.js';

const FIRST_DELAY_MILLIS = 100;
const MAX_DELAY_MILLIS = 5000;

/** Makes objects that nobody has asked for yet: on request, and to keep `minIdle`. */
export class TopUp<T extends object> {
  private timer: NodeJS.Timeout | undefined;
  /** The keys being topped up now. One that is slow holds up no other. */
  private readonly filling = new Set<Partition<T>>();
  /** Runs in a row that found objects missing, as when creates fail or objects die at birth. */
  private attempts = 0;

  constructor(private readonly engine: PoolEngine<T>) {}

  async addObject(key: string | undefined): Promise<void> {
    await this.addSome(key, () => 1);
  }

  async prepare(key: string | undefined): Promise<void> {
    const { config } = this.engine;
    const initialSize = 'initialSize' in config ? config.initialSize : 0;
    await this.addSome(key, (partition) =>
      Math.max(initialSize - partition.size, missing(partition)),
    );
  }

  /** Schedules a background run if this key is below its floor. */
  request(partition: Partition<T>): void {
    if (missing(partition) > 0) this.schedule();
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private addSome(key: string | undefined, count: (partition: Partition<T>) => number) {
    if (this.engine.closed) throw closedError(this.engine);
    const partition = this.engine.inventory.partitionFor(key);
    const additions: Promise<void>[] = [];
    for (let wanted = count(partition); wanted > 0 && this.canAdd(partition); wanted--) {
      additions.push(this.add(partition));
    }
    this.engine.inventory.forgetIfEmpty(partition);
    return allFinished(additions);
  }

  private canAdd(partition: Partition<T>): boolean {
    const { closed, inventory } = this.engine;
    return (
      !closed &&
      inventory.hasRoom(partition) &&
      partition.idle.size + partition.adding < partition.maxIdle
    );
  }

  private add(partition: Partition<T>): Promise<void> {
    return this.engine.creator.addIdle(partition, this.engine.returner.reset);
  }

  private schedule(): void {
    if (this.timer || this.engine.closed || !this.engine.maintenance.isOn) return;
    const delay = Math.min(FIRST_DELAY_MILLIS * 2 ** this.attempts, MAX_DELAY_MILLIS);
    this.timer = startTimer(() => this.run(), delay * (1 - Math.random() / 2));
  }

  private run(): void {
    this.timer = undefined;
    const short = [...this.engine.inventory.partitions.values()].filter(
      (partition) => this.needs(partition) && !this.filling.has(partition),
    );
    if (short.length > 0) this.attempts++;
    else if (this.filling.size === 0) this.attempts = 0;
    for (const partition of short) {
      this.filling.add(partition);
      // A failure has been reported as a `factoryError` already.
      void this.fill(partition)
        .catch(noop)
        .then(() => {
          this.filling.delete(partition);
          this.schedule();
        });
    }
  }

  /** One at a time, so that a backend that is down gets one attempt for each run. */
  private async fill(partition: Partition<T>): Promise<void> {
    for (let wanted = missing(partition); wanted > 0 && this.needs(partition); wanted--) {
      await this.add(partition);
    }
  }

  private needs(partition: Partition<T>): boolean {
    const isKnown = this.engine.inventory.partitions.get(partition.key) === partition;
    return isKnown && missing(partition) > 0 && this.canAdd(partition);
  }
}

function missing<T extends object>({ minIdle, idle, adding }: Partition<T>): number {
  return minIdle - idle.size - adding;
}
