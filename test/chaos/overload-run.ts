import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SampleProcess } from '../sample/sample-process.js';

const TARGET_WAIT_MILLIS = 100;
/** Long, so that the pool is the bottleneck and not the machine. */
const HOLD_MILLIS = 500;
const SECONDS = 8;

export interface Answer {
  status: number;
  code: string | undefined;
  retryAfter: string | undefined;
  millis: number;
}

/** Sends requests at a fixed rate, whatever becomes of them: first too many, and then few. */
export async function runOverload(sample: SampleProcess) {
  await sample.post('/referee/config/db', { targetWaitMillis: TARGET_WAIT_MILLIS });
  const { maxTotal } = (await sample.get('/referee')).body.pools.db;
  const capacity = (maxTotal * 1000) / HOLD_MILLIS;
  const agent = new http.Agent({ keepAlive: true });

  async function send(): Promise<Answer> {
    const startedAt = performance.now();
    const url = `${sample.url}/faults/db/slow/${HOLD_MILLIS}`;
    const [response] = await once(http.request(url, { method: 'POST', agent }).end(), 'response');
    const { code }: any = await json(response);
    const { statusCode: status, headers } = response;
    const millis = performance.now() - startedAt;
    return { status, code, retryAfter: headers['retry-after'], millis };
  }

  const sendAt = (perSecond: number, seconds: number) =>
    Promise.all(
      Array.from({ length: perSecond * seconds }, (_, i) =>
        sleep((i * 1000) / perSecond).then(send),
      ),
    );

  const during = await sendAt(3 * capacity, SECONDS);
  const health = (await sample.get('/health')).body.details.db;
  const after = await sendAt(capacity / 10, 2);
  agent.destroy();
  const stats = (await sample.get('/referee')).body.pools.db;
  return { during, after, health, stats, mostServed: capacity * SECONDS };
}
