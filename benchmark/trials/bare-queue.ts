interface Waiter {
  resolve(lease: BareLease): void;
  since: number;
  next: Waiter | undefined;
}

class BareLease {
  constructor(
    private readonly queue: BareQueue,
    readonly since: number,
  ) {}

  release(): void {
    this.queue.giveBack();
  }
}

/**
 * Not a pool, but the ceiling for one that times its waits and holds: a promise and two clock reads a
 * cycle, with no limits, checks or counts.
 */
export class BareQueue {
  private first: Waiter | undefined = undefined;
  private last: Waiter | undefined = undefined;

  constructor(private free: number) {}

  borrow(): Promise<BareLease> {
    const since = performance.now();
    if (this.free > 0) {
      this.free--;
      return Promise.resolve(new BareLease(this, since));
    }
    return new Promise((resolve) => {
      const waiter = { resolve, since, next: undefined };
      if (this.first) this.last!.next = waiter;
      else this.first = waiter;
      this.last = waiter;
    });
  }

  giveBack(): void {
    const now = performance.now();
    const waiter = this.first;
    if (!waiter) {
      this.free++;
      return;
    }
    this.first = waiter.next;
    waiter.next = undefined;
    waiter.resolve(new BareLease(this, now));
  }
}
