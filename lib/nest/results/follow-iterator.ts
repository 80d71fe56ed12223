import { AsyncResource } from 'node:async_hooks';
import { noop } from '../../core/utils/promises.js';
import { type HeldCall, holdUntilRead } from './hold-for-result.js';

type Step = Promise<IteratorResult<unknown>>;

/** Holds until the source is done, and runs each of its steps in the call's context. */
export class FollowedIterator implements AsyncIterableIterator<unknown>, AsyncDisposable {
  private readonly context = new AsyncResource('PooledIterator');
  private wasRead = false;
  private revocation: unknown = undefined;

  constructor(
    private readonly call: HeldCall,
    private readonly source: AsyncIterator<unknown>,
  ) {
    holdUntilRead(call, this, {
      isUnread: () => !this.wasRead,
      stop: (error) => {
        this.revocation = error;
        this.return().catch(noop);
      },
    });
    // Unlike a stream's or an observable's, its error reaches only a reader that asks for more.
    call.stopOnRollback();
  }

  /** A revoked source must not look as if it had finished. */
  async next(value?: unknown): Step {
    this.wasRead = true;
    const result = await this.step(() => this.source.next(value));
    if (result.done && this.revocation) throw this.revocation;
    return result;
  }

  return(value?: unknown): Step {
    return this.step(() => this.source.return?.(value) ?? Promise.resolve({ done: true, value }));
  }

  throw(error?: unknown): Step {
    return this.step(() => this.source.throw?.(error) ?? Promise.reject(error));
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.return();
  }

  private async step(advance: () => Step): Step {
    try {
      const result = await this.context.runInAsyncScope(advance);
      if (result.done) await this.call.end();
      else this.call.touch();
      return result;
    } catch (error) {
      return this.call.fail(error);
    }
  }
}
