import { describe, expect, it } from '@jest/globals';
import { SpanStatusCode, trace } from '@opentelemetry/api';
import { poolOf, spans } from './sdk.js';

async function poolOfOne() {
  const pool = await poolOf({ maxTotal: 1 });
  await pool.addObject();
  return pool;
}

describe('the span of a wait', () => {
  it('is not made for a borrow that is served at once', async () => {
    await (await poolOfOne()).use(() => {});

    expect(spans()).toEqual([]);
  });

  it("is a child of its own borrower's span, and ends when the object arrives", async () => {
    const pool = await poolOfOne();
    const held = await pool.borrow();
    const request = (holder: string) =>
      trace.getTracer('test').startActiveSpan(holder, async (parent) => {
        const work = async () => {
          await new Promise(setImmediate);
          return { active: trace.getActiveSpan(), wait: spans().at(-1)! };
        };
        return { holder, parent, ...(await pool.use(work, { holder })) };
      });

    const requests = Promise.all([request('first'), request('second')]);
    expect(spans()).toEqual([]);
    await held.release();

    for (const { holder, parent, active, wait } of await requests) {
      expect(active).toBe(parent);
      expect(wait.parentSpanContext).toEqual(parent.spanContext());
      expect(wait.name).toBe('pool.wait a');
      expect(wait.attributes).toEqual({ 'nestjs_pool.name': 'a', 'nestjs_pool.holder': holder });
      expect(wait.status.code).toBe(SpanStatusCode.UNSET);
    }
  });

  it.each([
    ['POOL_TIMEOUT', () => {}],
    ['POOL_CLOSED', (_, pool) => void pool.close({ timeoutMillis: 0 })],
    ['AbortError', (controller) => controller.abort()],
    ['_OTHER', (controller) => controller.abort(null)],
  ])('fails with the type %s, and no message', async (type, interrupt) => {
    const pool = await poolOfOne();
    await pool.borrow();
    const controller = new AbortController();

    const borrowing = pool.borrow({ maxWaitMillis: 1, signal: controller.signal });
    interrupt(controller, pool);
    await Promise.allSettled([borrowing, new Promise(setImmediate)]);
    await new Promise(setImmediate);

    expect(spans().map(({ status, attributes }) => [status, attributes['error.type']])).toEqual([
      [{ code: SpanStatusCode.ERROR }, type],
    ]);
  });
});
