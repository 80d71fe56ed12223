import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const JOB_MILLIS = 100;

/** A loopback server that counts its own sessions. A message is "hello NAME" or "job NAME". */
export class Vendor {
  peak = 0;
  accepted = 0;
  private readonly sessions = new Map<net.Socket, string>();
  private readonly jobs: { name: string; from: number; to: number }[] = [];
  private readonly server = net.createServer({ noDelay: true }, (socket) => this.accept(socket));

  static async start() {
    const vendor = new Vendor();
    await once(vendor.server.listen(0, '127.0.0.1'), 'listening');
    return vendor;
  }

  get port() {
    return (this.server.address() as net.AddressInfo).port;
  }

  get open() {
    return this.sessions.size;
  }

  sessionsOf(name: string) {
    return [...this.sessions.values()].filter((owner) => owner === name).length;
  }

  /** Watches for a while, and gives the average number of sessions that each client kept at work. */
  async measure(millis: number) {
    const start = performance.now();
    await sleep(millis);
    const end = performance.now();
    const busy: Record<string, number> = {};
    for (const { name, from, to } of this.jobs) {
      const overlap = Math.min(to, end) - Math.max(from, start);
      if (overlap > 0) busy[name] = (busy[name] ?? 0) + overlap / (end - start);
    }
    return busy;
  }

  close() {
    for (const socket of this.sessions.keys()) socket.destroy();
    this.server.close();
  }

  private accept(socket: net.Socket) {
    this.accepted++;
    this.peak = Math.max(this.peak, this.sessions.set(socket, '').size);
    for (const event of ['end', 'error']) socket.on(event, () => this.sessions.delete(socket));
    socket.on('data', (line) => {
      const [verb, name] = String(line).split(' ') as [string, string];
      this.sessions.set(socket, name);
      if (verb === 'hello') return void socket.write('ok');

      const job = { name, from: performance.now(), to: Infinity };
      this.jobs.push(job);
      setTimeout(() => {
        job.to = performance.now();
        if (socket.writable) socket.write('ok');
      }, JOB_MILLIS);
    });
  }
}
