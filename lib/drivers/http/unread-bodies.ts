import type { Readable } from 'node:stream';
import type { Client, Dispatcher } from 'undici';
import { noop } from '../../core/utils/promises.js';

type Callback = (error: Error | null, response: Dispatcher.ResponseData) => void;
type Request = (options: unknown, callback: Callback) => void;

/**
 * Watches a Client's `request()`, and returns a check for bodies that have arrived but were not
 * read. The Client itself counts a request as finished once a small body is in memory.
 */
export function watchBodies(client: Client): () => boolean {
  const bodies = new Set<Readable>();
  const request = Reflect.get(client, 'request') as Request;

  const watch = (response: Dispatcher.ResponseData) => {
    const { body } = response;
    // Undici 6 leaves the error of a body that is cut off unread to end the process.
    bodies.add(body.on('error', noop).once('close', () => bodies.delete(body)));
    return response;
  };
  // Not bound to the client, since a composed dispatcher calls it on itself.
  client.request = function (this: Dispatcher, options: unknown, callback?: Callback) {
    const send = (done: Callback) =>
      request.call(this, options, (error, reply) => done(error, error ? reply : watch(reply)));
    if (callback) return send(callback);
    return new Promise<unknown>((resolve, reject) =>
      send((error, response) => (error ? reject(error) : resolve(response))),
    );
  } as Client['request'];

  return () => {
    const unread = [...bodies].some((body) => !body.destroyed && body.readableLength > 0);
    bodies.clear();
    return unread;
  };
}
