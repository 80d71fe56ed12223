import { type ArgumentsHost, Catch } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { throwError } from 'rxjs';
import { isUnavailable, UnavailableReporter } from './unavailable.js';

/** Nest picks a filter with `instanceof`, and the other pool errors are not this filter's. */
class Unavailable {
  static [Symbol.hasInstance](error: unknown): boolean {
    return isUnavailable(error);
  }
}

/** Answers for the pool errors that pass no `PooledInterceptor`: from a guard, or a plain route. */
@Catch(Unavailable)
export class PoolUnavailableFilter extends BaseExceptionFilter {
  private readonly reporter = new UnavailableReporter();

  override catch(error: Error, host: ArgumentsHost): unknown {
    const exception = this.reporter.report(error, host);
    switch (host.getType<string>()) {
      case 'http':
        return super.catch(exception, host);
      case 'rpc':
        return throwError(() => ({ status: 'error', message: exception.message }));
      default:
        throw exception;
    }
  }
}
