import { once } from 'node:events';
import { connect } from 'node:net';
import { rateOf } from '../measure.js';

const CONNECTIONS = 50;
const WARM_UP_MILLIS = 4000;
const REQUEST = Buffer.from('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n');

/** Bare sockets, since an HTTP client would be slower than the server that it measures. */
async function open(port: number) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true }).setEncoding('latin1');
  await once(socket, 'connect');
  let answered: () => void;
  socket.on('data', (reply: string) => {
    if (!reply.startsWith('HTTP/1.1 200') || !reply.endsWith('{"id":1}')) throw new Error(reply);
    answered();
  });
  return () =>
    new Promise<void>((resolve) => {
      answered = resolve;
      socket.write(REQUEST);
    });
}

export default async function (port: number) {
  const clients = await Promise.all(Array.from({ length: CONNECTIONS }, () => open(port)));
  let next = 0;
  const round = rateOf(CONNECTIONS, async (more) => {
    const send = clients[next++ % CONNECTIONS]!;
    while (more()) await send();
  });
  // A server has far more code to compile than a pool has.
  await round(WARM_UP_MILLIS);
  return round;
}
