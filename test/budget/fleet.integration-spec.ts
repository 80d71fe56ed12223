import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { type Instance, useFleet } from './fleet.js';

jest.setTimeout(90_000);

describeWithServer('REDIS_URL', 'instances with a budget of 5', () => {
  const fleet = useFleet();
  const short = { permitLifeMillis: 3000 };
  const soon = (assertion: () => unknown) => until(assertion, 15_000);
  const sessions = (...names: string[]) => names.map((name) => fleet.vendor.sessionsOf(name));

  /** Waits for a second in which each works at 12% of the capacity, and all together at 80%. */
  const sharedFairly = (names: string[], timeoutMillis = 10_000) =>
    until(async () => {
      const busy = await fleet.vendor.measure(1000);
      const shares = names.map((name) => (busy[name] ?? 0) / 5);
      expect(Math.min(...shares)).toBeGreaterThanOrEqual(0.12);
      expect(shares.reduce((sum, share) => sum + share)).toBeGreaterThanOrEqual(0.8);
    }, timeoutMillis);

  async function expectNoFailure(...instances: Instance[]) {
    for (const instance of instances) expect((await instance.report()).failures).toEqual([]);
  }

  it('share it as they start, then close nothing, and outlive a kill -9, by default', async () => {
    const a = await fleet.start('a');
    await soon(() => expect(sessions('a')).toEqual([5]));
    const b = await fleet.start('b', { nest: true });
    await sharedFairly(['a', 'b']);
    const c = await fleet.start('c');
    await sharedFairly(['a', 'b', 'c']);

    await soon(() => expect(sessions('a', 'b', 'c')).toEqual([2, 2, 1]));
    const { accepted } = fleet.vendor;
    await sleep(5000);
    expect(fleet.vendor.accepted).toBe(accepted);
    expect(await b.budget()).toMatchObject({ held: 2, total: 5, maxTotal: 5, reachable: true });

    await a.kill();
    const killedAt = performance.now();
    await sharedFairly(['b', 'c'], 20_000);
    expect(performance.now() - killedAt).toBeLessThan(20_000);
    expect(fleet.vendor.peak).toBe(5);
    await expectNoFailure(b, c);
  });

  it('stay under it in a rolling deploy, in which each frees its permits as it closes', async () => {
    const old = await Promise.all(['a', 'b', 'c'].map((name) => fleet.start(name)));
    const next: Instance[] = [];
    for (const [index, instance] of old.entries()) {
      next.push(await fleet.start(`new${index}`, { config: { initialSize: 5 } }));
      expect((await instance.call('close')).failures).toEqual([]);
      const members = await fleet.redis.call('HKEYS', 'nestjs-pool:budget:v1:{vendor}');
      expect(members.join()).not.toContain(`:${instance.child.pid}:`);
    }

    await sharedFairly(['new0', 'new1', 'new2']);
    expect(fleet.vendor.peak).toBe(5);
    await expectNoFailure(...next);
    await Promise.all(next.map((instance) => instance.call('close')));
    expect(await fleet.redis.call('DBSIZE')).toBe(0);
  });

  it('take turns when there are more of them than permits', async () => {
    const names = ['a', 'b', 'c', 'd', 'e', 'f', 'g'];
    const instances = await Promise.all(names.map((name) => fleet.start(name)));

    await until(async () => {
      const busy = await fleet.vendor.measure(6000);
      const shares = names.map((name) => (busy[name] ?? 0) / 5);
      expect(Math.min(...shares)).toBeGreaterThanOrEqual(0.06);
      expect(shares.reduce((sum, share) => sum + share)).toBeGreaterThanOrEqual(0.8);
    }, 20_000);
    expect(fleet.vendor.peak).toBe(5);
    await expectNoFailure(...instances);
  });

  it('serve someone in each turn, even if a create takes longer than a turn', async () => {
    const settings = { borrowers: 1, createMillis: 800, budget: { maxTotal: 1, turnMillis: 100 } };
    const instances = await Promise.all(['a', 'b'].map((name) => fleet.start(name, settings)));

    await soon(() => expect(fleet.vendor.accepted).toBeGreaterThanOrEqual(5));
    for (const instance of instances) {
      const { served, createdCount } = await instance.report();
      expect(served).toBeGreaterThanOrEqual(Math.max(1, createdCount - 1));
    }
    expect(fleet.vendor.peak).toBe(1);
  });

  it("give an idle one's minIdle to a busy one, and back when that is idle too", async () => {
    const config = { minIdle: 3, timeBetweenEvictionRunsMillis: 200 };
    await fleet.start('idle', { borrowers: 0, config });
    await soon(() => expect(sessions('idle')).toEqual([3]));

    const busy = await fleet.start('busy');
    await soon(() => expect(sessions('idle', 'busy')).toEqual([0, 5]));
    const { accepted } = fleet.vendor;
    await sleep(1500);
    expect(fleet.vendor.accepted).toBe(accepted);

    await busy.call('load', 0);
    await soon(() => expect(sessions('idle', 'busy')).toEqual([3, 2]));
    expect(fleet.vendor.peak).toBe(5);
  });

  it('leave a lightly used one its object between borrows', async () => {
    await fleet.start('busy');
    const light = await fleet.start('light', { borrowers: 0 });
    await light.call('load', 1, 700);
    await soon(() => expect(sessions('busy', 'light')).toEqual([4, 1]));

    const { accepted } = fleet.vendor;
    await sleep(4000);
    expect(fleet.vendor.accepted).toBe(accepted);
  });

  it('share it between keyed pools, whose keys keep replacing each other', async () => {
    const instances = await Promise.all(['a', 'b'].map((name) => fleet.start(name, { keys: 3 })));

    await sharedFairly(['a', 'b']);
    await soon(() => expect(fleet.vendor.accepted).toBeGreaterThan(20));
    expect(fleet.vendor.peak).toBe(5);
    await expectNoFailure(...instances);
  });

  it('never take an object from its holder, and say who holds what when a wait times out', async () => {
    const a = await fleet.start('a', { borrowers: 0 });
    await a.call('hold', 5);
    const b = await fleet.start('b', { borrowers: 0 });

    const error = await b.call('hold', 1, { maxWaitMillis: 1500 }).catch((thrown) => thrown);
    expect(error.code).toBe('POOL_TIMEOUT');
    expect(error.message).toContain('the fleet is full');
    expect(error.message).toContain(`:${a.child.pid}:`);
    expect(await a.report()).toMatchObject({ numActive: 5, revoked: 0 });
  });

  it('divide the rest when one cannot come down to its share', async () => {
    const budget = { turnMillis: 500 };
    await (await fleet.start('a', { borrowers: 0, budget })).call('hold', 3);
    await fleet.start('b', { budget });
    await soon(() => expect(sessions('a', 'b')).toEqual([3, 2]));
    await fleet.start('c', { budget });
    await fleet.start('d', { budget });

    await soon(async () => {
      const busy = await fleet.vendor.measure(2500);
      expect(Object.keys(busy).sort()).toEqual(['b', 'c', 'd']);
    });
    expect(fleet.vendor.peak).toBe(5);
  });

  describe.each([
    ['by default', false],
    ['with strict', true],
  ])('%s', (_, strict) => {
    const budget = { ...short, strict };

    it('make nothing while Redis is stopped, and keep the cap when it is back empty', async () => {
      const a = await fleet.start('a', { borrowers: 0, budget });
      await a.call('hold', 4);
      await fleet.start('b', { budget });
      await soon(() => expect(sessions('a', 'b')).toEqual([4, 1]));

      await fleet.redis.stop();
      await soon(async () => expect((await a.budget()).reachable).toBe(false));
      const { accepted } = fleet.vendor;
      await a.call('invalidate');
      const late = await fleet.start('late', { budget });
      await expect(a.call('hold', 1, { maxWaitMillis: 3500 })).rejects.toThrow(/ECONNREFUSED/);
      expect(fleet.vendor.accepted).toBe(accepted);
      if (strict) {
        await soon(() => expect(fleet.vendor.open).toBe(0));
        expect((await a.report()).revoked).toBe(3);
      } else {
        expect(sessions('a', 'b')).toEqual([3, 1]);
        expect((await fleet.vendor.measure(500)).b).toBeGreaterThan(0);
      }
      expect(a.output.match(/cannot reach Redis/g)).toHaveLength(1);

      await fleet.redis.resume();
      await soon(() => expect(sessions('late')[0]).toBeGreaterThan(0));
      await soon(() => expect(fleet.vendor.open).toBe(5));
      // An instance learns of a permit that another took only with its own next report.
      await soon(async () =>
        expect(await late.budget()).toMatchObject({ total: 5, reachable: true }),
      );
      expect(fleet.vendor.peak).toBe(5);
    });

    it(`${strict ? 'keep the cap' : 'exceed it by what it holds'} when one is cut off`, async () => {
      const proxy = await fleet.proxy();
      const a = await fleet.start('a', { url: proxy.url, borrowers: 0, budget });
      await a.call('hold', 2);
      await fleet.start('b', { budget });
      await soon(() => expect(sessions('a', 'b')).toEqual([2, 3]));

      proxy.blackHole();
      await soon(() => expect(sessions('a', 'b')).toEqual([strict ? 0 : 2, 5]));
      proxy.heal();
      await a.call('release');
      await a.call('load', 10);
      await soon(() => expect(sessions('a', 'b').sort((x, y) => x - y)).toEqual([2, 3]));
      expect(fleet.vendor.peak).toBe(strict ? 5 : 7);
    });

    it('exceed it by what a frozen one holds, until that one runs again', async () => {
      const a = await fleet.start('a', { borrowers: 0, budget });
      await a.call('hold', 2);
      await fleet.start('b', { budget });
      await soon(() => expect(sessions('a', 'b')).toEqual([2, 3]));

      a.child.kill('SIGSTOP');
      await soon(() => expect(sessions('a', 'b')).toEqual([2, 5]));
      const loading = a.call('load', 10);
      a.child.kill('SIGCONT');
      await loading;

      await soon(async () => expect(await a.budget()).toMatchObject({ total: 5, reachable: true }));
      await soon(() => expect(fleet.vendor.open).toBe(5));
      expect((await a.report()).revoked).toBe(strict ? 2 : 0);
      expect(fleet.vendor.peak).toBe(7);
    });
  });

  it('keep the cap when Redis is flushed under load', async () => {
    const instances = await Promise.all(['a', 'b'].map((name) => fleet.start(name)));
    await sharedFairly(['a', 'b']);

    await fleet.redis.call('FLUSHALL');
    await soon(() => expect(instances[0]!.output).toContain('register again'));
    await fleet.start('c');
    await sharedFairly(['a', 'b', 'c']);
    expect(fleet.vendor.peak).toBe(5);
    await expectNoFailure(...instances);
  });

  it('shed the excess of one that started before anyone noticed that Redis was empty', async () => {
    const proxy = await fleet.proxy();
    await fleet.start('a', { url: proxy.url });
    await soon(() => expect(sessions('a')).toEqual([5]));
    proxy.refuse();
    await fleet.redis.call('FLUSHALL');
    await fleet.start('b');
    await soon(() => expect(fleet.vendor.open).toBe(10));

    proxy.heal();
    await soon(() => expect(fleet.vendor.open).toBe(5));
    await sharedFairly(['a', 'b']);
    expect(fleet.vendor.peak).toBe(10);
  });

  it('pay no heed to clocks that are minutes apart', async () => {
    const budget = { ...short, strict: true };
    const [slow, fast] = await Promise.all([
      fleet.start('slow', { clockOffset: -600_000, budget }),
      fleet.start('fast', { clockOffset: 600_000, budget }),
    ]);
    await sharedFairly(['slow', 'fast']);
    await sleep(3000);
    await expectNoFailure(slow, fast);

    await fast.kill();
    await soon(() => expect(sessions('slow')).toEqual([5]));
    expect(fleet.vendor.peak).toBe(5);
  });

  it('keep the lowest cap while they disagree', async () => {
    const a = await fleet.start('a');
    await soon(() => expect(sessions('a')).toEqual([5]));
    const b = await fleet.start('b', { budget: { maxTotal: 2 } });

    await soon(() => expect(sessions('a', 'b')).toEqual([1, 1]));
    expect(await a.budget()).toMatchObject({ maxTotal: 2 });
    expect(a.output.match(/another instance says 2/g)).toHaveLength(1);
    await b.call('close');
    await soon(() => expect(sessions('a')).toEqual([5]));
    expect(fleet.vendor.peak).toBe(5);
  });

  it.each(['fail', 'hang'])('lose no permit to creates that %s', async (creates) => {
    const a = await fleet.start('a', { creates, config: { createTimeoutMillis: 500 } });
    await soon(async () => expect((await a.report()).failures).not.toEqual([]));
    await fleet.start('b');
    await soon(() => expect(sessions('b')[0]).toBeGreaterThanOrEqual(2));

    await a.call('load', 0);
    await soon(() => expect(sessions('b')).toEqual([5]));
    await a.call('mendCreates');
    await a.call('load', 10);
    await sharedFairly(['a', 'b']);
    expect(fleet.vendor.peak).toBe(5);
  });

  it('fail to start on a wrong password, which reaches no log', async () => {
    await fleet.redis.call('CONFIG', 'SET', 'requirepass', 'other');
    const url = fleet.redis.url.replace('//', '//:hunter2@');

    for (const nest of [false, true]) {
      const { message } = await fleet.start('a', { url, nest }).catch((thrown) => thrown);
      expect(message).toContain('WRONGPASS');
      expect(message).not.toContain('hunter2');
    }
  });

  it.each([
    ['up', () => {}],
    ['stopped', (proxy) => proxy.refuse()],
    ['silent', (proxy) => proxy.blackHole()],
  ])('end without closing their pool, while Redis is %s', async (_, fault) => {
    const proxy = await fleet.proxy();
    const { child } = await fleet.start('a', { url: proxy.url, borrowers: 0, budget: short });
    fault(proxy);
    await sleep(800);
    child.disconnect();

    expect(await once(child, 'exit')).toEqual([0, null]);
  });
});
