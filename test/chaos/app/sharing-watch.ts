// Sees each command that a request gives a driver, and so does not rely on the pool's own books.
// No route borrows twice from one pool, so a request that comes back to a connection has shared it.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { IncomingMessage } from 'node:http';
import { Redis } from 'ioredis';
import pg from 'pg';

interface Request {
  name: string;
  unanswered: number;
  /** The connections that another request has used since this one did. */
  lost: WeakSet<object>;
}

const requests = new AsyncLocalStorage<Request>();
const lastUsers = new WeakMap<object, Request>();

export const sharing = { commandsSeen: 0, violations: [] as string[] };

export function markRequest(
  request: IncomingMessage & { originalUrl: string },
  _: unknown,
  next: () => void,
) {
  requests.run({ name: request.originalUrl, unanswered: 0, lost: new WeakSet() }, next);
}

export function watchDrivers() {
  watch(pg.Client.prototype, 'query');
  watch(Redis.prototype, 'sendCommand');
}

function watch(prototype: any, method: string) {
  const send = prototype[method];
  prototype[method] = function (...args: unknown[]) {
    const request = requests.getStore();
    const answer = send.apply(this, args);
    if (request) record(request, this, answer);
    return answer;
  };
}

function record(request: Request, connection: object, answer: unknown) {
  const last = lastUsers.get(connection);
  if (last && last !== request) {
    if (last.unanswered > 0) sharing.violations.push(`${request.name} cut in on ${last.name}`);
    if (request.lost.has(connection)) {
      sharing.violations.push(`${request.name} came back after ${last.name}`);
    }
    last.lost.add(connection);
  }
  lastUsers.set(connection, request);
  sharing.commandsSeen++;
  request.unanswered++;
  const answered = () => request.unanswered--;
  Promise.resolve(answer).then(answered, answered);
}
