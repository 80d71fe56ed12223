import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { SampleProcess } from '../sample/sample-process.js';
import { until } from '../support/until.js';
import type { Backends } from './backends.js';
import { Traffic } from './traffic.js';

export const TOTAL_BALANCE = 1_000_000;
export const APP_ARGUMENTS = ['--expose-gc', 'test/chaos/app/main.js'];

const REQUESTS_PER_ROUND = 10_000;
const KILL_EVERY_MILLIS = 700;
/** An outage goes on for this long after health has noticed it. */
const NOTICED_OUTAGE_MILLIS = 4000;
const PATIENCE_MILLIS = 30_000;

/** Rounds of faulty traffic, every second one through an outage, and then SIGTERM under load. */
export class ChaosRun {
  readonly wrongAnswers: unknown[] = [];
  readonly outages: { downAfterMillis: number; upAfterMillis: number }[] = [];
  /** Results that said "up" in an outage that health had already noticed. */
  readonly falseUps: unknown[] = [];
  /** After each round, with nothing lent and the garbage collected. */
  readonly heapBytes: number[] = [];
  /** The downloads and event streams that arrived with every page. */
  readonly wholeStreams = { download: 0, events: 0 };
  shutdown!: { exit: number | string; millis: number };
  /** What the app's referee wrote as the process exited. */
  verdict: any;
  sample!: SampleProcess;
  traffic!: Traffic;

  constructor(
    private readonly build: { root: string },
    private readonly backends: Backends,
  ) {}

  async run(requests: number) {
    const { build, backends } = this;
    this.sample = new SampleProcess(build, backends.env, APP_ARGUMENTS);
    await this.sample.listening();
    this.traffic = new Traffic(this.sample.url, (kind, body) => this.checkAnswer(kind, body));

    const rounds = Math.max(2, Math.round(requests / REQUESTS_PER_ROUND));
    for (let round = 1; round <= rounds; round++) {
      await this.underFire(async () => {
        if (round % 2 === 0) await this.outage();
        while (this.traffic.sent < (requests * round) / rounds) await this.whileAlive(50);
      });
      await this.rest();
    }
    await this.underFire(() => this.terminate());
    this.verdict = JSON.parse(await readFile(join(build.root, 'verdict.json'), 'utf8'));
  }

  private async underFire(script: () => Promise<void>) {
    let goesOn = true;
    const kill = async () => {
      for (; goesOn; await sleep(KILL_EVERY_MILLIS)) await this.backends.killSome();
    };
    await Promise.all([
      this.traffic.runWhile(() => goesOn),
      kill(),
      script().finally(() => (goesOn = false)),
    ]);
  }

  private async whileAlive(millis: number) {
    const exit = await Promise.race([sleep(millis), this.sample.exited]);
    if (exit !== undefined) throw new Error(`The app died:\n${this.sample.log.slice(-3000)}`);
  }

  private async outage() {
    const proxies = Object.values(this.backends.proxies);
    await this.whileAlive(1000);
    for (const proxy of proxies) proxy.blackHole();
    const downAfterMillis = await this.timeUntilHealthIs('down');
    const endsAt = performance.now() + NOTICED_OUTAGE_MILLIS;
    for (; performance.now() < endsAt; await sleep(100)) {
      const { db, redis } = (await this.sample.get('/health')).body.details;
      for (const [name, health] of Object.entries({ db, redis })) {
        // A full pool that nobody waits for is only busy, and every client may be stuck elsewhere.
        const isOnlyBusy = health.saturated && health.numWaiters === 0;
        if (health.status === 'up' && !isOnlyBusy) this.falseUps.push({ name, ...health });
      }
    }
    for (const proxy of proxies) proxy.heal();
    const upAfterMillis = await this.timeUntilHealthIs('up');
    this.outages.push({ downAfterMillis, upAfterMillis });
  }

  private async timeUntilHealthIs(status: 'up' | 'down') {
    const startedAt = performance.now();
    await until(async () => {
      const { body } = await this.sample.get('/health');
      expect(body.details).toMatchObject({ db: { status }, redis: { status } });
    }, PATIENCE_MILLIS);
    return Math.round(performance.now() - startedAt);
  }

  private async rest() {
    await until(async () => {
      const { pools } = (await this.sample.get('/referee')).body;
      for (const pool of Object.values(pools)) {
        expect(pool).toMatchObject({ numActive: 0, numWaiters: 0 });
      }
    }, PATIENCE_MILLIS);
    this.heapBytes.push((await this.sample.get('/referee/heap')).body.bytes);
  }

  private async terminate() {
    await this.whileAlive(1500);
    const startedAt = performance.now();
    const tooLate = sleep(PATIENCE_MILLIS, 'still running', { ref: false });
    const exit = await Promise.race([this.sample.stop('SIGTERM'), tooLate]);
    this.shutdown = { exit, millis: Math.round(performance.now() - startedAt) };
  }

  private checkAnswer(kind: string, body: any) {
    if (kind === 'visit' && body.schema !== `${this.backends.namespace}_${body.tenant}`) {
      this.wrongAnswers.push(body);
    }
    if (kind in this.wholeStreams && /page 1;.*page 2;.*page 3;/s.test(body)) {
      this.wholeStreams[kind]++;
    }
    // A borrower inside another's open transaction would see its debit.
    if (kind === 'balances') {
      const total = body.reduce((sum: number, { balance }) => sum + balance, 0);
      if (total !== TOTAL_BALANCE) this.wrongAnswers.push({ total });
    }
  }
}
