import { setImmediate as settle } from 'node:timers/promises';

export const OBJECTS = 8;
const MEAN_HOLD_MILLIS = 40;
/** Borrows a second that the objects can serve. */
export const CAPACITY = (OBJECTS * 1000) / MEAN_HOLD_MILLIS;
/** A client gives up after this, without telling the pool. */
const PATIENCE_MILLIS = 500;
const CONNECT_MILLIS = 5;

export interface Connection {
  /** An outage ends every connection of the generation before it. */
  generation: number;
}

export interface Backend {
  create(this: void): Promise<Connection>;
  validate(this: void, connection: Connection): boolean;
  destroy(this: void): Promise<void>;
}

export interface Traffic {
  perSecond(second: number): number;
  options?: { priority?: number; group?: string };
}

export interface Scenario {
  seconds: number;
  traffic: Traffic[];
  outage?: { from: number; to: number; isSilent: boolean };
}

/** Resolves to the way to give the connection back. */
export type Borrow = (options: Traffic['options']) => Promise<() => unknown>;

export interface Request {
  traffic: number;
  second: number;
  /** Whether the wait and the work both ended while the client was still there. */
  isInTime: boolean;
  error?: unknown;
}

function seeded(seed: number): () => number {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

const sleep = (millis: number) => new Promise((wake) => setTimeout(wake, millis));

/** Plays Poisson arrivals with exponential holds. `tick` moves a fake clock on by a millisecond. */
export async function simulate(
  scenario: Scenario,
  poolFor: (backend: Backend) => Borrow,
  tick: () => unknown,
) {
  const { seconds, traffic, outage } = scenario;
  const random = seeded(20_240_229);
  const exponential = (mean: number) => -mean * Math.log(random());
  const requests: Request[] = [];
  let now = 0;
  let connects = 0;
  const generation = () => (outage && now >= outage.from * 1000 ? 1 : 0);

  const borrow = poolFor({
    async create() {
      const isDown = outage && now >= outage.from * 1000 && now < outage.to * 1000;
      if (isDown) connects++;
      if (isDown && outage.isSilent) await new Promise(() => {});
      const connection = { generation: generation() };
      await sleep(CONNECT_MILLIS);
      if (isDown) throw new Error('ECONNREFUSED');
      return connection;
    },
    validate: (connection) => connection.generation === generation(),
    destroy: async () => {},
  });

  async function serve(index: number, hold: number) {
    const startedAt = now;
    const request: Request = { traffic: index, second: now / 1000, isInTime: false };
    requests.push(request);
    try {
      const release = await borrow(traffic[index]!.options);
      await sleep(Math.round(hold));
      release();
      request.isInTime = now - startedAt <= PATIENCE_MILLIS;
    } catch (error) {
      request.error = error;
    }
  }

  const due = traffic.map(() => exponential(1));
  for (; now < seconds * 1000 + PATIENCE_MILLIS; now++) {
    tick();
    for (const [index, stream] of now < seconds * 1000 ? traffic.entries() : []) {
      due[index]! -= stream.perSecond(now / 1000) / 1000;
      for (; due[index]! <= 0; due[index]! += exponential(1))
        void serve(index, exponential(MEAN_HOLD_MILLIS));
    }
    await settle();
  }
  return { requests, connects };
}
