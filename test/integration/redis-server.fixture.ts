import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import ioredis from 'ioredis';
import { freePort } from '../support/throwaway-server.js';

/** The first releases of ioredis 5 have no named export for it. */
export const Redis = ioredis.default;
export type Redis = InstanceType<typeof Redis>;

/** A throwaway redis-server on loopback, for faults that a shared server must not suffer. */
export class RedisServer {
  private child?: ChildProcess;

  private constructor(
    readonly port: number,
    private readonly directory: string,
    private readonly args: string[],
  ) {}

  /** `config` holds lines of redis.conf. */
  static async start(config: string[] = [], args: string[] = []) {
    const directory = await mkdtemp(join(tmpdir(), 'nestjs-pool-redis-'));
    const server = new RedisServer(await freePort(), directory, args);
    const lines = [`port ${server.port}`, 'bind 127.0.0.1', 'save ""', ...config];
    await writeFile(join(directory, 'redis.conf'), lines.join('\n'));
    await server.resume();
    return server;
  }

  get url() {
    return `redis://127.0.0.1:${this.port}`;
  }

  /** Starts it on the same port, with no data. */
  resume() {
    const child = spawn('redis-server', ['redis.conf', ...this.args], { cwd: this.directory });
    this.child = child;
    return new Promise<void>((resolve, reject) => {
      let log = '';
      child.on('error', reject).on('exit', () => reject(new Error(`redis-server ended:\n${log}`)));
      child.stdout.on('data', (chunk) => {
        if (/Ready to accept|Sentinel ID/.test((log += chunk))) resolve();
      });
    });
  }

  async stop() {
    const { child } = this;
    this.child = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  async call(command: string, ...args: (string | number)[]): Promise<any> {
    const redis = new Redis(this.url, { retryStrategy: null, protocol: 2 });
    try {
      return await redis.call(command, ...args);
    } finally {
      redis.disconnect();
    }
  }

  async close() {
    await this.stop();
    await rm(this.directory, { recursive: true, force: true });
  }
}
