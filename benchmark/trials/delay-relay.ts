import { once } from 'node:events';
import net from 'node:net';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';

/**
 * Starts a loopback relay to the server at `url` that holds each reply for `delayMillis`, and returns
 * the URL through it. It has a thread of its own, so that its work is not counted as the caller's.
 */
export async function startRelay(url: string, delayMillis: number): Promise<string> {
  const relay = new Worker(new URL(import.meta.url), { workerData: { url, delayMillis } });
  const [port] = await once(relay, 'message');
  return Object.assign(new URL(url), { host: `127.0.0.1:${port}` }).href;
}

if (!isMainThread) {
  const { url, delayMillis } = workerData as { url: string; delayMillis: number };
  const { hostname: host, port } = new URL(url);
  const listener = net.createServer({ noDelay: true }, (client) => {
    const server = net.connect({ host, port: Number(port || 5432), noDelay: true });
    client.pipe(server);
    server.on('data', (chunk) => setTimeout(() => client.write(chunk), delayMillis));
    client.on('error', () => server.destroy());
    server.on('error', () => client.destroy());
  });
  listener.listen(0, '127.0.0.1', () => {
    parentPort!.postMessage((listener.address() as net.AddressInfo).port);
  });
}
