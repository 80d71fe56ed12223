import { once } from 'node:events';
import net from 'node:net';

const POSTGRES_CANCEL_REQUEST = '0000001004d2162e';

/** A loopback proxy that counts connections and makes network faults. */
export class TcpProxy {
  port = 0;
  accepted = 0;
  peak = 0;
  /** Like `peak`, over the connections whose client has spoken, and not to cancel a query. */
  peakSessions = 0;
  bytesToServer = 0;
  private mode = 'forward';
  private readonly links = new Set<{ client: net.Socket; server: net.Socket; broken: boolean }>();
  private readonly sessions = new Set<net.Socket>();
  private readonly listener = net.createServer({ noDelay: true }, (client) => this.link(client));

  private constructor(private target: URL) {}

  /** `url` names a server on this machine, with its port. */
  static async start(url: string) {
    const proxy = new TcpProxy(new URL(url));
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.listener.address() as net.AddressInfo).port;
    return proxy;
  }

  /** The target's URL, pointed at the proxy. */
  get url() {
    const url = new URL(this.target);
    url.host = `127.0.0.1:${this.port}`;
    return url.href;
  }

  get open() {
    return this.links.size;
  }

  /** Connections stay open and new ones are accepted, but nothing gets through. */
  blackHole() {
    this.mode = 'drop';
  }

  /** Cuts every connection, and every new one. */
  refuse() {
    this.mode = 'refuse';
    this.cut();
  }

  /** New connections go to another server, as after a DNS change. Open ones stay where they are. */
  retarget(url: string) {
    this.target = new URL(url);
  }

  /** The open connections go silent for good, as when a firewall forgets them. New ones work. */
  silence() {
    for (const link of this.links) link.broken = true;
  }

  heal() {
    this.mode = 'forward';
  }

  cut() {
    for (const { client } of this.links) client.destroy();
  }

  async close() {
    this.refuse();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private link(client: net.Socket) {
    this.accepted++;
    if (this.mode === 'refuse') return void client.destroy();

    const { hostname: host, port } = this.target;
    const server = net.connect({ host, port: Number(port), noDelay: true });
    const link = { client, server, broken: false };
    this.links.add(link);
    this.peak = Math.max(this.peak, this.links.size);

    // A stream with a gap in it is garbage, so a connection that lost bytes stays silent for good.
    const forward = (to: net.Socket, chunk: Buffer) => {
      link.broken ||= this.mode === 'drop';
      if (!link.broken) to.write(chunk);
    };
    client.once('data', (chunk) => {
      if (chunk.toString('hex', 0, 8) === POSTGRES_CANCEL_REQUEST) return;
      this.peakSessions = Math.max(this.peakSessions, this.sessions.add(client).size);
    });
    client.on('data', (chunk) => {
      this.bytesToServer += chunk.length;
      forward(server, chunk);
    });
    server.on('data', (chunk) => forward(client, chunk));

    const unlink = () => {
      this.links.delete(link);
      this.sessions.delete(client);
      server.end();
    };
    client.on('end', unlink).on('close', unlink).on('error', unlink);
    server.on('error', () => client.destroy());
    server.on('close', () => {
      if (!link.broken) client.end();
    });
  }
}
