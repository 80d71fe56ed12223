import type { Readable } from 'node:stream';
import type { Client, Dispatcher } from 'undici';

type Callback = (error: Error | null, response: Dispatcher.ResponseData) => void;

/**
 * Watches a Client's `request()`, and returns a check for bodies that have arrived but were not
 * read. The Client itself counts a request as finished once a small body is in memory.
 */
export function watchBodies(client: Client): () => boolean {
  const bodies = new Set<Readable>();
  const request = client.request.bind(client);

  const watch = (response: Dispatcher.ResponseData) => {
    const { body } = response;
    bodies.add(body.once('close', () => bodies.delete(body)));
    return response;
  };
  client.request = ((options: Dispatcher.RequestOptions, callback?: Callback) =>
    callback
      ? request(options, (error, response) => callback(error, error ? response : watch(response)))
      : request(options).then(watch)) as Client['request'];

  return () => {
    const unread = [...bodies].some((body) => !body.destroyed && body.readableLength > 0);
    bodies.clear();
    return unread;
  };
}
