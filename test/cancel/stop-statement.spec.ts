import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { MAX_CANCELS_AT_ONCE, withCancelSocket } from '../../lib/sql/cancel/cancel-sockets.js';
import { CANCEL_LIMIT_MILLIS, stopStatement } from '../../lib/sql/cancel/stop-statement.js';
import { Gate } from '../nest/fakes.js';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

describe('stopping a statement', () => {
  function start(cancel: () => Promise<void>) {
    const [statement, outcomes] = [new Gate(), [] as string[]];
    stopStatement(cancel, statement.opened).then(
      () => outcomes.push('stopped'),
      (error) => outcomes.push(error.message),
    );
    return { statement, outcomes };
  }

  it('waits for a request that is on its way, even if the statement has ended', async () => {
    const request = new Gate();
    const { statement, outcomes } = start(() => request.pass());
    statement.open();
    await jest.advanceTimersByTimeAsync(1000);
    expect(outcomes).toEqual([]);
    request.open();
    await jest.advanceTimersByTimeAsync(0);
    expect([outcomes, request.arrivals, jest.getTimerCount()]).toEqual([['stopped'], 1, 0]);
  });

  it('asks again while the statement runs on', async () => {
    const cancel = jest.fn(async () => {});
    const { statement, outcomes } = start(cancel);
    await jest.advanceTimersByTimeAsync(500);
    statement.open();
    await jest.advanceTimersByTimeAsync(1000);
    expect([outcomes, cancel.mock.calls.length]).toEqual([['stopped'], 3]);
  });

  it.each([
    ['gets no answer', () => new Gate().pass()],
    ['has no effect', async () => {}],
  ])('gives up on a request that %s', async (_, cancel) => {
    const { outcomes } = start(cancel);
    await jest.advanceTimersByTimeAsync(CANCEL_LIMIT_MILLIS);
    expect(outcomes).toEqual([expect.stringContaining('did not confirm')]);
  });
});

describe('the sockets for cancelling', () => {
  const { signal } = new AbortController();

  it('are bounded for each server, and one that hangs holds up no other', async () => {
    const [slow, other] = [new Gate(), new Gate()];
    const all = Array.from({ length: 1000 }, () =>
      withCancelSocket('slow', new AbortController().signal, () => slow.pass()),
    );
    other.open();
    await withCancelSocket('other', signal, () => other.pass());
    expect(slow.arrivals).toBe(MAX_CANCELS_AT_ONCE);
    slow.open();
    await Promise.all(all);
    expect(slow.arrivals).toBe(1000);
  });

  it('are not opened for a request whose time ran out while it waited', async () => {
    const [gate, late] = [new Gate(), new AbortController()];
    const first = Array.from({ length: MAX_CANCELS_AT_ONCE }, () =>
      withCancelSocket('server', signal, () => gate.pass()),
    );
    const waiting = withCancelSocket('server', late.signal, () => gate.pass());
    late.abort(new Error('Too late'));
    await expect(waiting).rejects.toThrow('Too late');
    gate.open();
    await Promise.all(first);
    expect(gate.arrivals).toBe(MAX_CANCELS_AT_ONCE);
  });
});
