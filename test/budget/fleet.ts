import { type ChildProcess, execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import { RedisServer } from '../integration/redis-server.fixture.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { Vendor } from './vendor.js';

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** The parent's end of instance.fixture.mjs. */
export class Instance {
  output = '';
  private calls = 0;

  constructor(readonly child: ChildProcess) {
    for (const stream of [child.stdout, child.stderr]) {
      stream!.on('data', (chunk) => (this.output += chunk));
    }
  }

  call(command: string, ...args: unknown[]): Promise<any> {
    const id = ++this.calls;
    return new Promise((resolve, reject) => {
      const listener = (message) => {
        if (message.id !== id) return;
        this.child.off('message', listener);
        if (message.error) reject(Object.assign(new Error(), message.error));
        else resolve(message.result);
      };
      this.child.on('message', listener).send({ id, command, args });
    });
  }

  report = () => this.call('report');
  budget = async () => (await this.report()).budget;

  async kill() {
    if (this.child.kill('SIGKILL')) await once(this.child, 'exit');
  }
}

/** Gives each test a Redis and a vendor of its own, and ends the instances that it starts. */
export function useFleet() {
  let lib: string;
  const instances: Instance[] = [];
  const proxies: TcpProxy[] = [];

  const fleet = {
    redis: undefined as unknown as RedisServer,
    vendor: undefined as unknown as Vendor,

    get lib() {
      return lib;
    },

    /** By default an instance has ten borrowers that never rest, and the cap is 5. */
    async start(name: string, { borrowers = 10, budget = {}, config = {}, ...rest }: any = {}) {
      const settings = {
        ...{ lib, name, port: fleet.vendor.port, url: fleet.redis.url, ...rest },
        budget: { name: 'vendor', maxTotal: 5, ...budget },
        config: { maxTotal: 5, maxWaitMillis: 60_000, ...config },
      };
      const fixture = inRepository('test/budget/instance.fixture.mjs');
      const instance = new Instance(
        fork(fixture, [JSON.stringify(settings)], { silent: true, execArgv: [] }),
      );
      instances.push(instance);
      await new Promise((resolve, reject) => {
        instance.child.once('message', resolve);
        instance.child.once('close', () => reject(new Error(instance.output)));
      });
      await instance.call('load', borrowers);
      return instance;
    },

    async proxy() {
      return proxies[proxies.push(await TcpProxy.start(fleet.redis.url)) - 1]!;
    },
  };

  beforeAll(async () => {
    lib = await mkdtemp(join(tmpdir(), 'nestjs-pool-budget-'));
    const tsc = inRepository('node_modules/typescript/bin/tsc');
    const project = ['-p', inRepository('tsconfig.cjs.json'), '--declaration', 'false'];
    await promisify(execFile)(process.execPath, [tsc, ...project, '--noCheck', '--outDir', lib]);
    await writeFile(join(lib, 'package.json'), '{ "type": "commonjs" }');
    await symlink(inRepository('node_modules'), join(lib, 'node_modules'));
  }, 120_000);
  beforeEach(async () => {
    [fleet.redis, fleet.vendor] = await Promise.all([RedisServer.start(), Vendor.start()]);
  });
  afterEach(async () => {
    await Promise.all(instances.splice(0).map((instance) => instance.kill()));
    await Promise.all(proxies.splice(0).map((proxy) => proxy.close()));
    fleet.vendor.close();
    await fleet.redis.close();
  });
  afterAll(() => rm(lib, { recursive: true }));

  return fleet;
}
