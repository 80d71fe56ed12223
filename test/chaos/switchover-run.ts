import { randomInt } from 'node:crypto';
import { expect } from '@jest/globals';
import type { SampleProcess } from '../sample/sample-process.js';
import type { PostgresPair } from '../support/throwaway-postgres.js';
import { until } from '../support/until.js';

const CLIENTS = 20;
const ORDERS_PER_PHASE = 200;
const PATIENCE_MILLIS = 60_000;

export interface Attempt {
  /** Different for each order. */
  item: string;
  status: number;
  /** When it was sent. */
  phase: 'before' | 'during' | 'after';
}

/** Places orders without a break, while the standby takes over. Nobody tells the app. */
export async function runSwitchover(sample: SampleProcess, pair: PostgresPair) {
  const limits = { maxWaitMillis: PATIENCE_MILLIS, createTimeoutMillis: PATIENCE_MILLIS };
  await sample.post('/referee/config/db', limits);
  const attempts: Attempt[] = [];
  let current: Attempt['phase'] | undefined = 'before';
  let sent = 0;

  async function client() {
    for (let phase = current; phase; phase = current) {
      const order = { account: randomInt(2, 101), item: `item ${++sent}`, price: 1 };
      const { status } = await sample.post('/orders', order);
      attempts.push({ item: order.item, status, phase });
    }
  }

  const enoughConfirmed = () =>
    until(() => {
      const confirmed = attempts.filter(({ phase, status }) => phase === current && status === 201);
      expect(confirmed.length).toBeGreaterThanOrEqual(ORDERS_PER_PHASE);
    }, PATIENCE_MILLIS);

  async function script() {
    await enoughConfirmed();
    current = 'during';
    await pair.switchOver();
    current = 'after';
    await enoughConfirmed();
  }

  await Promise.all([
    ...Array.from({ length: CLIENTS }, client),
    script().finally(() => (current = undefined)),
  ]);
  return attempts;
}
