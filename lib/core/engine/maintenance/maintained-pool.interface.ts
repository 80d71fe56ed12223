import type { ResolvedAbandonedConfig } from '../../config/resolve-abandoned-config.js';
import type { BorrowErrors } from '../borrow-errors.js';
import type { PoolEmitter } from '../events.js';
import type { FactoryRunner } from '../factory-runner.js';
import type { ObjectLifecycle } from '../object-lifecycle.js';
import type { Slots } from '../slots.js';
import type { Supplier } from '../supplier.js';

/** What background work sees of a pool. It neither borrows nor touches a waiter. */
export interface MaintainedPool<T extends object> {
  readonly name: string;
  readonly isClosed: boolean;
  readonly isPaused: boolean;
  readonly abandoned: ResolvedAbandonedConfig;
  readonly slots: Slots<T>;
  readonly events: PoolEmitter;
  readonly errors: BorrowErrors<T>;
  readonly runner: Pick<FactoryRunner<T>, 'steps'>;
  readonly lifecycle: Pick<ObjectLifecycle<T>, 'destroy' | 'retire'>;
  readonly supplier: Pick<
    Supplier<T>,
    'addIdle' | 'test' | 'doubtSiblings' | 'cancelHungCreate' | 'backoff'
  >;
  readonly queue: { readonly size: number };
  readonly budget:
    | {
        status(): { reachable: boolean };
        usageChanged(): void;
        ask(): void;
        request<Result>(count: number, use: () => Result): Promise<Result>;
      }
    | undefined;
  /** Hears that an object became idle or was lent. */
  onReady: (() => void) | undefined;
}
