import { startTimer } from '../../utils/detached.js';
import { allFinished, noop } from '../../utils/promises.js';
import type { Pool } from '../pool.js';
import type { Partition } from '../slots.js';

const FIRST_DELAY_MILLIS = 100;
const MAX_DELAY_MILLIS = 5000;

type Needs = 'isClosed' | 'isPaused' | 'slots' | 'supplier' | 'backoff' | 'budget' | 'errors';

/** Makes objects that nobody has asked for yet: on request, and to keep `minIdle`. */
export class TopUp<T extends object> {
  /** Whether the pool does any background work. */
  isOn = false;
  private timer: NodeJS.Timeout | undefined;
  /** The keys being topped up now. One that is slow holds up no other. */
  private readonly filling = new Set<Partition<T>>();
  /** Runs in a row that found objects missing, as when creates fail or objects die at birth. */
  private attempts = 0;

  constructor(private readonly pool: Pick<Pool<T>, Needs>) {}

  addObject(key: string | undefined): Promise<void> {
    return this.addSome([key], () => 1);
  }

  prepare(keys: (string | undefined)[]): Promise<void> {
    const { config } = this.pool.slots;
    const initialSize = 'initialSize' in config ? config.initialSize : 0;
    return this.addSome(keys, (each) => Math.max(initialSize - each.size, missing(each), 0));
  }

  /** Schedules a background run if this key is below its floor. */
  request(partition: Partition<T>): void {
    if (missing(partition) > 0) this.schedule();
  }

  requestAll(): void {
    for (const partition of this.pool.slots.partitions.values()) this.request(partition);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.isOn = false;
  }

  private async addSome(keys: (string | undefined)[], count: (partition: Partition<T>) => number) {
    const { slots, budget, errors } = this.pool;
    const forEachKey = <Result>(act: (partition: Partition<T>) => Result) =>
      keys.map((key) => {
        const partition = slots.partitionFor(key);
        const result = act(partition);
        slots.forgetIfEmpty(partition);
        return result;
      });
    const addTo = (partition: Partition<T>) => {
      const additions: Promise<void>[] = [];
      for (let wanted = count(partition); wanted > 0 && this.canAdd(partition); wanted--)
        additions.push(this.add(partition));
      return additions;
    };
    const addAll = () => allFinished(forEachKey(addTo).flat());
    if (this.pool.isClosed) throw errors.closed();
    await (budget?.request(forEachKey(count), addAll) ?? addAll());
  }

  private canAdd(partition: Partition<T>): boolean {
    const { isClosed, slots } = this.pool;
    const { idle, adding, maxIdle } = partition;
    return !isClosed && slots.hasRoom(partition) && idle.size + adding.size < maxIdle;
  }

  private async add(partition: Partition<T>): Promise<void> {
    const { supplier, errors } = this.pool;
    const startedAt = performance.now();
    // The hooks' timers do not keep the process alive, and somebody awaits this object.
    const keepAlive = startTimer(noop, Infinity, true);
    const failure = await supplier.addIdle(partition, 'reset', false);
    clearTimeout(keepAlive);
    if (failure && this.pool.isClosed) throw errors.closed();
    if (failure) throw errors.createFailed(partition, failure.error, startedAt);
  }

  private schedule(): void {
    if (this.timer || !this.isOn) return;
    const delay = Math.min(FIRST_DELAY_MILLIS * 2 ** this.attempts, MAX_DELAY_MILLIS);
    this.timer = startTimer(() => this.run(), delay * (1 - Math.random() / 2));
  }

  private run(): void {
    const { slots, budget } = this.pool;
    if (budget?.isInTheWay) budget.usageChanged();
    this.timer = undefined;
    const short = [...slots.partitions.values()].filter(
      (partition) => this.needs(partition) && !this.filling.has(partition),
    );
    if (short.length > 0) this.attempts++;
    else if (this.filling.size === 0) this.attempts = 0;
    for (const partition of short) void this.fill(partition);
  }

  /** One at a time, so that a backend that is down gets one attempt for each run. */
  private async fill(partition: Partition<T>): Promise<void> {
    this.filling.add(partition);
    for (let wanted = missing(partition); wanted > 0 && this.needs(partition); wanted--) {
      if (await this.pool.supplier.addIdle(partition, 'reset', true)) break;
    }
    this.filling.delete(partition);
    this.schedule();
  }

  /** A paused pool makes nothing, as its backend may be about to change. */
  private needs(partition: Partition<T>): boolean {
    const { slots, backoff, isPaused } = this.pool;
    if (isPaused || missing(partition) <= 0 || !backoff.mayAttempt(partition)) return false;
    return slots.partitions.get(partition.key) === partition && this.canAdd(partition);
  }
}

function missing<T extends object>({ minIdle, idle, adding }: Partition<T>): number {
  return minIdle - idle.size - adding.size;
}
