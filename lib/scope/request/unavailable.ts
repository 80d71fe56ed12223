import type { ServerResponse } from 'node:http';
import { type ArgumentsHost, Logger, ServiceUnavailableException } from '@nestjs/common';
import { PoolError, type PoolErrorCode } from '../../core/index.js';
import { ThrottledLog } from '../../core/utils/throttled-log.js';
import { rawOf } from './http-response.js';

const RETRY_AFTER_SECONDS = '1';

const UNAVAILABLE_CODES: ReadonlySet<PoolErrorCode> = new Set([
  'POOL_TIMEOUT',
  'POOL_EXHAUSTED',
  'POOL_QUEUE_FULL',
  'POOL_OVERLOADED',
  'POOL_CREATE_FAILED',
  'POOL_CLOSED',
]);

/** Whether a pool could not serve, through no fault of the caller's. */
export function isUnavailable(error: unknown): error is PoolError {
  return error instanceof PoolError && UNAVAILABLE_CODES.has(error.code);
}

/** Tells the client the code, and the log the rest. */
export class UnavailableReporter {
  private readonly logger = new Logger('PoolModule');
  private readonly log = new ThrottledLog((text) => this.logger.error(text));

  report(error: PoolError, host?: ArgumentsHost): ServiceUnavailableException {
    const { code } = error;
    this.log.write(() => `${code}: ${error.message}`);
    if (host?.getType() === 'http') {
      const response = rawOf(host.getArgByIndex<ServerResponse>(1));
      if (!response.headersSent) response.setHeader('Retry-After', RETRY_AFTER_SECONDS);
    }
    return new ServiceUnavailableException(
      { statusCode: 503, message: code, code },
      { cause: error },
    );
  }
}

const reporters = new WeakMap<object, UnavailableReporter>();

/** For a GraphQL field resolver, whose errors reach the client past every filter. */
export function withCodeOnly(result: PromiseLike<unknown>, app: object): PromiseLike<unknown> {
  return result.then(undefined, (error: unknown) => {
    if (!isUnavailable(error)) throw error;
    if (!reporters.has(app)) reporters.set(app, new UnavailableReporter());
    throw reporters.get(app)!.report(error);
  });
}
