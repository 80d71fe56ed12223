import { startTimer } from '../core/utils/detached.js';
import { describeError, describePool } from '../core/utils/text.js';
import { PoolLogger } from '../nest/pool-logger.js';

interface RunningHook {
  readonly pool: string;
  readonly holder: string | undefined;
}

/** The `afterCommit()` functions of one app that are running, which its shutdown waits for. */
export class AfterCommitHooks {
  private readonly logger = new PoolLogger();
  private readonly running = new Set<RunningHook>();
  private readonly idleListeners: (() => void)[] = [];

  get isBusy(): boolean {
    return this.running.size > 0;
  }

  run(pool: string, holder: string | undefined, fn: () => unknown): void {
    const hook = { pool, holder };
    this.running.add(hook);
    void new Promise((resolve) => resolve(fn()))
      .catch((error: unknown) => this.log(hook, () => `failed: ${describeError(error)}`))
      .then(() => {
        this.running.delete(hook);
        if (!this.isBusy) this.idleListeners.splice(0).forEach((listener) => listener());
      });
  }

  /** Resolves when none is running, or after `millis`. */
  finished(millis: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = startTimer(resolve, millis, true);
      this.idleListeners.push(() => (clearTimeout(timer), resolve()));
    });
  }

  /** Logs those that shutdown is about to cut. */
  abandon(): void {
    for (const hook of this.running)
      this.log(hook, () => 'was still running when shutdownTimeoutMillis ran out');
    this.running.clear();
  }

  private log({ pool, holder }: RunningHook, problem: () => string): void {
    this.logger.error(
      { pool, code: 'AFTER_COMMIT_FAILED', holder },
      () => `${describePool(pool)}: an afterCommit() function ${problem()}`,
    );
  }
}
