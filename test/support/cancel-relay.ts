import { once } from 'node:events';
import net from 'node:net';

const POSTGRES_CANCEL_REQUEST = '0000001004d2162e';

const isCancel = (chunk: Buffer) =>
  chunk.toString('hex', 0, 8) === POSTGRES_CANCEL_REQUEST || chunk.includes('KILL QUERY');

/** A loopback relay that holds up requests to cancel, on either database, and nothing else. */
export class CancelRelay {
  port = 0;
  accepted = 0;
  cancels = 0;
  peak = 0;
  /** Is asked for each cancel. It reaches the server when this resolves, even if its sender has left. */
  hold: (sender: net.Socket) => unknown = () => {};
  private readonly clients = new Set<net.Socket>();
  private readonly servers = new Set<net.Socket>();
  private readonly listener = net.createServer({ noDelay: true }, (client) => this.link(client));

  private constructor(private readonly target: URL) {}

  /** `url` names a server on this machine, with its port. */
  static async start(url: string) {
    const relay = new CancelRelay(new URL(url));
    await once(relay.listener.listen(0, '127.0.0.1'), 'listening');
    relay.port = (relay.listener.address() as net.AddressInfo).port;
    return relay;
  }

  get url() {
    return Object.assign(new URL(this.target), { host: `127.0.0.1:${this.port}` }).href;
  }

  get open() {
    return this.clients.size;
  }

  async close() {
    for (const socket of [...this.clients, ...this.servers]) socket.destroy();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private link(client: net.Socket) {
    const { hostname: host, port } = this.target;
    const server = net.connect({ host, port: Number(port), noDelay: true });
    this.accepted++;
    this.peak = Math.max(this.peak, this.clients.add(client).size);
    this.servers.add(server);

    let sent: Promise<unknown> = Promise.resolve();
    client.on('data', (chunk) => {
      if (isCancel(chunk)) {
        this.cancels++;
        sent = sent.then(() => this.hold(client));
      }
      sent = sent.then(() => server.write(chunk));
    });
    client.on('error', () => {});
    client.on('close', () => {
      this.clients.delete(client);
      server.resume();
      void sent.then(() => server.end());
    });
    server.on('error', () => {}).pipe(client, { end: false });
    server.on('close', () => {
      this.servers.delete(server);
      client.end();
    });
  }
}
