import { Observable, type Operator, type Subscriber, type TeardownLogic } from 'rxjs';
import { noop } from '../../core/utils/promises.js';

type Iterator = Required<AsyncIterator<unknown, unknown, unknown>>;

/**
 * Stands in for a result that may turn out a promise, an observable or an iterator, and can be used as
 * any of them. It is no real promise, which a tracing wrapper would replace with one of its own.
 */
export class PendingResult extends Observable<unknown> implements Iterator {
  constructor(
    private readonly result: Promise<unknown>,
    subscribe: (subscriber: Subscriber<unknown>) => TeardownLogic,
  ) {
    super(subscribe);
  }

  override lift<Result>(operator?: Operator<unknown, Result>): Observable<Result> {
    // It is being piped, so a failure is the subscriber's to handle, however late it subscribes.
    this.result.catch(noop);
    return super.lift(operator);
  }

  then(...handlers: Parameters<Promise<unknown>['then']>): Promise<unknown> {
    return this.result.then(...handlers);
  }

  catch(handler: (error: unknown) => unknown): Promise<unknown> {
    return this.result.catch(handler);
  }

  finally(handler: () => void): Promise<unknown> {
    return this.result.finally(handler);
  }

  async next(value?: unknown) {
    return ((await this.result) as Iterator).next(value);
  }

  async return(value?: unknown) {
    return ((await this.result) as Iterator).return(value);
  }

  async throw(error?: unknown) {
    return ((await this.result) as Iterator).throw(error);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
