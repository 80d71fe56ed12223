import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { until } from '../support/until.js';

/** The sample, in a process of its own. It has only the settings that a test gives it. */
export class SampleProcess {
  url = '';
  log = '';
  /** The exit code, or the signal that killed it. */
  readonly exited: Promise<number | string>;
  readonly child: ChildProcess;

  constructor({ root }: { root: string }, env = {}, args = ['sample/src/main.js']) {
    this.child = spawn(process.execPath, args, {
      cwd: root,
      env: { PORT: '0', NO_COLOR: '1', ...env },
    });
    for (const stream of [this.child.stdout!, this.child.stderr!]) {
      stream.setEncoding('utf8').on('data', (text) => (this.log += text));
    }
    this.exited = once(this.child, 'close').then(([code, signal]) => code ?? signal);
  }

  async listening() {
    const url = await until(() => {
      const found = /Listening on (\S+)\n/.exec(this.log);
      if (!found && this.child.exitCode === null) throw new Error(`Not listening:\n${this.log}`);
      return found?.[1];
    }, 25_000);
    if (!url) throw new Error(`The sample did not start:\n${this.log}`);
    this.url = url as string;
    return this;
  }

  get(path: string) {
    return this.send(path, {});
  }

  post(path: string, body: unknown = {}) {
    const headers = { 'content-type': 'application/json' };
    return this.send(path, { method: 'POST', headers, body: JSON.stringify(body) });
  }

  /** Scrapes the value of one pool's series. */
  async metric(name: string, pool: string) {
    const { body } = await this.get('/metrics');
    const found = new RegExp(`^${name}\\{\\w+_name="${pool}".*\\} (.+)$`, 'm').exec(body);
    if (!found) throw new Error(`There is no ${name} for ${pool} in:\n${body}`);
    return Number(found[1]);
  }

  stop(signal: NodeJS.Signals = 'SIGKILL') {
    this.child.kill(signal);
    return this.exited;
  }

  private async send(path: string, init: RequestInit) {
    const response = await fetch(this.url + path, init);
    const text = await response.text();
    const isJson = response.headers.get('content-type')?.includes('json');
    return { status: response.status, body: isJson ? JSON.parse(text) : text };
  }
}
