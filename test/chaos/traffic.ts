import { randomInt } from 'node:crypto';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const CLIENTS = 40;
const SHARE_THAT_DISCONNECTS = 0.08;
/** Longer than the sample's `maxWaitMillis`, so that a client sees the pool's timeouts. */
const PATIENCE_MILLIS = 5000;
const HANG_PATIENCE_MILLIS = 1500;

export const COUNTERS = 20;
const TENANTS = ['acme', 'globex', 'initech'];
const customer = () => randomInt(2, 101);

/** Each kind of request: how many in 10,000, and its method, path and body. */
const MIX: Record<string, [number, () => [string, string, object?]]> = {
  transfer: [
    2000,
    () => [
      'POST',
      '/accounts/transfers',
      { from: customer(), to: customer(), amount: randomInt(1, 50) },
    ],
  ],
  order: [500, () => ['POST', '/orders', { account: customer(), item: 'tea', price: 1 }]],
  balances: [1200, () => ['GET', '/accounts']],
  increment: [2300, () => ['POST', `/counters/${randomInt(COUNTERS)}`]],
  visit: [2000, () => ['POST', `/tenants/${TENANTS[randomInt(TENANTS.length)]}/visits`]],
  download: [500, () => ['GET', '/streams/download']],
  events: [500, () => ['GET', '/streams/events']],
  hash: [18, () => ['POST', '/passwords/hash', { password: 'secret' }]],
  'cpu/hang': [2, () => ['GET', '/passwords/hang']],
};
const FAULTS = {
  'db/throw': 120,
  'db/leave-open': 120,
  'db/cancel-race': 80,
  'db/cancel-locked': 40,
  'db/time-out': 40,
  'db/outlive-timeout': 100,
  'db/unawaited': 100,
  'db/use-late': 120,
  'db/end': 25,
  'db/hang': 15,
  'db/hang-locked': 5,
  'redis/throw': 200,
  'redis/hang': 15,
};
for (const [kind, share] of Object.entries(FAULTS)) {
  MIX[kind] = [share, () => ['POST', `/faults/${kind}`]];
}
const DECK = Object.entries(MIX).flatMap(([kind, [share]]) => Array<string>(share).fill(kind));

/** A status, or how the request ended without one. */
type Outcome = number | 'left' | 'gave up' | 'refused';

/** Clients that each send one request after another, and sometimes leave without the answer. */
export class Traffic {
  sent = 0;
  readonly outcomes: Record<string, Partial<Record<Outcome, number>>> = {};
  private readonly agent = new http.Agent({ keepAlive: true });

  constructor(
    private readonly origin: string,
    private readonly onAnswer: (kind: string, body: any) => void,
  ) {}

  async runWhile(goesOn: () => boolean) {
    const client = async () => {
      while (goesOn()) {
        const kind = DECK[randomInt(DECK.length)]!;
        this.sent++;
        const outcome = await this.send(kind);
        const tally = (this.outcomes[kind] ??= {});
        tally[outcome] = (tally[outcome] ?? 0) + 1;
        if (outcome === 'refused') await sleep(250);
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, client));
    this.agent.destroy();
  }

  /** The number of requests with each outcome, of some kinds or of all. */
  totals(kinds = Object.keys(MIX)) {
    const totals: Record<string, number> = {};
    for (const [outcome, count] of kinds.flatMap((kind) =>
      Object.entries(this.outcomes[kind] ?? {}),
    )) {
      totals[outcome] = (totals[outcome] ?? 0) + count!;
    }
    return totals;
  }

  private async send(kind: string): Promise<Outcome> {
    const [method, path, body] = MIX[kind]![1]();
    const leaves = Math.random() < SHARE_THAT_DISCONNECTS;
    const patience = kind.includes('hang') ? HANG_PATIENCE_MILLIS : PATIENCE_MILLIS;
    const headers = { 'content-type': 'application/json' };
    const request = http.request(this.origin + path, { method, headers, agent: this.agent });
    let ending: Outcome = 'refused';
    const timer = setTimeout(
      () => {
        ending = leaves ? 'left' : 'gave up';
        request.destroy();
      },
      leaves ? randomInt(30) : patience,
    );

    try {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) =>
        request
          .on('response', resolve)
          .on('error', reject)
          .end(body && JSON.stringify(body)),
      );
      const status = response.statusCode!;
      const answer = await text(response);
      const isJson = response.headers['content-type']?.includes('json');
      if (status < 300) this.onAnswer(kind, isJson ? JSON.parse(answer) : answer);
      return status;
    } catch {
      return ending;
    } finally {
      clearTimeout(timer);
    }
  }
}
