import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { chmod, chown, mkdtemp, readFile, rm } from 'node:fs/promises';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { until } from './until.js';

export const run = promisify(execFile);

/** Database servers refuse to run as root. */
const NOBODY = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;

export async function freePort() {
  const listener = net.createServer();
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const { port } = listener.address() as net.AddressInfo;
  await new Promise((resolve) => listener.close(resolve));
  return port;
}

/** A server process on a loopback port, with a directory that lasts as long as it does. */
export class ThrowawayServer {
  private child?: ChildProcess;

  private constructor(
    readonly directory: string,
    readonly port: number,
  ) {}

  static async create() {
    const directory = await mkdtemp(join(tmpdir(), 'pool-'));
    if (NOBODY) await chown(directory, NOBODY.uid, NOBODY.gid);
    return new ThrowawayServer(directory, await freePort());
  }

  path(name: string) {
    return join(this.directory, name);
  }

  /** Runs a program to its end, as the server's user. */
  run(program: string, args: string[]) {
    return run(program, args, { cwd: this.directory, ...NOBODY });
  }

  /** Writes a self-signed `cert.pem` for localhost and its `key.pem`, and gives the first. */
  async makeCertificate() {
    const args =
      'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -keyout key.pem -out cert.pem ' +
      '-addext subjectAltName=DNS:localhost';
    await this.run('openssl', args.split(' '));
    await chmod(this.path('key.pem'), 0o600);
    return readFile(this.path('cert.pem'), 'utf8');
  }

  /** Returns once `probe` passes. */
  async start(program: string, args: string[], probe: () => Promise<unknown>) {
    const child = spawn(program, args, {
      cwd: this.directory,
      stdio: ['ignore', 'ignore', 'pipe'],
      ...NOBODY,
    });
    this.child = child;
    let log = '';
    child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-2000)));
    await once(child, 'spawn');

    await until(() => child.exitCode !== null || probe(), 90_000);
    if (child.exitCode !== null) throw new Error(`${program} did not start:\n${log}`);
  }

  /** Stops the server and the processes of its sessions where they are, or lets them go on. */
  async setFrozen(isFrozen: boolean) {
    const { pid } = this.child!;
    const signal = isFrozen ? 'SIGSTOP' : 'SIGCONT';
    process.kill(pid!, signal);
    const listed = await run('pgrep', ['-P', String(pid)]).catch(() => ({ stdout: '' }));
    const children = listed.stdout.split('\n').filter(Boolean);
    // One may have ended since it was listed.
    await Promise.allSettled(children.map(async (child) => process.kill(Number(child), signal)));
  }

  async stop(signal: NodeJS.Signals) {
    const { child } = this;
    if (child?.kill(signal)) await once(child, 'exit');
  }

  async remove(signal: NodeJS.Signals) {
    await this.stop(signal);
    await rm(this.directory, { recursive: true, force: true, maxRetries: 3 });
  }
}
