import { Injectable } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { Observable } from 'rxjs';
import { currentContext, contextStorage } from '../call-context.js';
import { RequestOverException, RequestContext } from './request-context.js';
import { isUnavailable, UnavailableReporter } from './unavailable.js';

/**
 * Opens the request's context: it names the holder, notices when nobody awaits the answer any more, and
 * turns pool errors into HTTP ones. It borrows nothing. `@UsePooled()` applies it.
 */
@Injectable()
export class PooledInterceptor implements NestInterceptor {
  private readonly reporter = new UnavailableReporter();

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    return new Observable((subscriber) => {
      const request = new RequestContext(context, currentContext());
      let isAnswered = false;
      // In Nest 11, an observable that the handler returns runs where it is subscribed to.
      const subscription = contextStorage.run(request, () =>
        next.handle().subscribe({
          next: (value) => {
            isAnswered = true;
            subscriber.next(value);
          },
          error: (error: unknown) => subscriber.error(this.translate(error, request)),
          complete: () => subscriber.complete(),
        }),
      );
      return () => {
        subscription.unsubscribe();
        if (!isAnswered) request.giveUp();
      };
    });
  }

  private translate(error: unknown, { context, response }: RequestContext): unknown {
    if (response && isUnavailable(error)) return this.reporter.report(error, context);
    // Node wraps a signal's reason in an AbortError, which Nest would log as a failure.
    const cause = (error as Error | undefined)?.cause;
    return cause instanceof RequestOverException ? cause : error;
  }
}
