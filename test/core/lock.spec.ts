import { describe, expect, it } from '@jest/globals';
import { contextStorage, currentContext } from '../../lib/context/async-context.js';
import { HeldLock } from '../../lib/context/lock.js';
import { advance, useFakeClock } from './support/clock.js';
import { fail, failure, take, watch } from './support/fakes.js';

useFakeClock();

function session() {
  const subject = {};
  const log: string[] = [];
  const turn = (name: string, work: () => unknown = take(10)) =>
    HeldLock.acquire(subject, currentContext().lock, { holder: name, maxWaitMillis: 25 }).then(
      (lock) =>
        contextStorage
          .run({ leases: [], lock }, async () => {
            log.push(`<${name}>`);
            await work();
            log.push(`</${name}>`);
          })
          .finally(() => lock.release()),
    );
  return { turn, transcript: () => advance(100).then(() => log.join('')) };
}

describe('exclusive work', () => {
  it('runs one at a time, and goes on after a failure', async () => {
    const { turn, transcript } = session();
    const turns = [turn('a'), turn('b', fail), turn('c')].map(watch);
    expect(await transcript()).toBe('<a></a><b><c></c>');
    expect(turns[1].error).toBe(failure);
  });

  it('lets its own callees in, one at a time, ahead of those who wait', async () => {
    const { turn, transcript } = session();
    void turn('a', () => Promise.all([turn('x'), turn('y')]));
    void turn('b');
    expect(await transcript()).toBe('<a><x></x><y></y></a><b></b>');
  });

  it('keeps its turn until a callee that it did not await has finished', async () => {
    const { turn, transcript } = session();
    void turn('a', () => void turn('x'));
    void turn('b');
    expect(await transcript()).toMatch(/<\/x><b><\/b>$/);
  });

  it('refuses one that has waited too long behind a single turn, and names both', async () => {
    const { turn, transcript } = session();
    void turn('a', take(50));
    const waiter = watch(turn('b'));
    expect(await transcript()).toBe('<a></a>');
    expect(waiter.error).toMatchObject({ code: 'POOL_TIMEOUT' });
    expect(waiter.error.message).toMatch(/"b" waited 25 ms for its turn, behind the turn of "a"/);
  });

  it('refuses nobody in a long line that keeps moving', async () => {
    const { turn, transcript } = session();
    for (const name of 'abcdefgh') void turn(name);
    expect(await transcript()).toMatch(/<h><\/h>$/);
  });
});
