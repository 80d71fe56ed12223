import { abortable } from '../../core/utils/abortable.js';
import { noop } from '../../core/utils/promises.js';

/** A server under load is what makes clients leave, and each request costs it a socket or a process. */
export const MAX_CANCELS_AT_ONCE = 4;

interface Server {
  running: number;
  readonly waiting: Set<() => void>;
}

/** Only the servers that are being sent a request now. */
const servers = new Map<unknown, Server>();

/** Runs `send` once fewer than `MAX_CANCELS_AT_ONCE` requests are on their way to that server. */
export async function withCancelSocket(
  serverKey: unknown,
  signal: AbortSignal,
  send: () => Promise<void>,
): Promise<void> {
  const server = servers.get(serverKey) ?? { running: 0, waiting: new Set() };
  servers.set(serverKey, server);
  const sent = new Promise<void>((resolve, reject) => {
    const start = () => {
      server.running++;
      server.waiting.delete(start);
      const sending = signal.aborted ? Promise.resolve() : send();
      void sending.then(resolve, reject).then(() => {
        server.running--;
        const [next] = server.waiting;
        if (next) next();
        else if (server.running === 0) servers.delete(serverKey);
      });
    };
    if (server.running < MAX_CANCELS_AT_ONCE) start();
    else server.waiting.add(start);
  });
  return abortable(signal, sent, noop);
}
