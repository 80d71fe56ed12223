import type { IncomingMessage, ServerResponse } from 'node:http';
import {
  type ArgumentsHost,
  type HttpException,
  ServiceUnavailableException,
} from '@nestjs/common';
import { PoolLogger } from '../pool-logger.js';
import { findRefusal } from './find-refusal.js';
import { HttpResponse, rawOf } from './http-response.js';
import { RequestOverException } from './request-context.js';

const RETRY_AFTER_SECONDS = '1';

/** Whether a pool could not serve, through no fault of the caller's. An ORM may have wrapped it. */
export function isUnavailable(error: unknown): error is Error {
  return findRefusal(error) !== undefined;
}

/** Tells the client the code, and the log the rest. */
export class UnavailableReporter {
  private readonly log = new PoolLogger();

  /** `error` must pass `isUnavailable`. */
  report(error: Error, host?: ArgumentsHost): HttpException {
    // The refusal's own message, as a wrapper's may hold the statement and its values.
    const { code, message, logText, pool, holder } = findRefusal(error)!;
    if (host?.getType() === 'http') {
      const request = rawOf(host.getArgByIndex<IncomingMessage>(0));
      const response = rawOf(host.getArgByIndex<ServerResponse>(1));
      if (code === 'CALL_CANCELLED' && new HttpResponse(request, response).isClosed)
        return new RequestOverException();
      if (!response.headersSent) response.setHeader('Retry-After', RETRY_AFTER_SECONDS);
    }
    this.log.error({ pool, code, holder }, () => `${code}: ${logText ?? message}`);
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
