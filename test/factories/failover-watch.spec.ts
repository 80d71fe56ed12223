import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { FailoverWatch } from '../../lib/sql/factory/failover-watch.js';

describe('read-only errors', () => {
  let renewals: Map<any, any>;
  let retired: string[];
  function connect(key?: string) {
    jest.advanceTimersByTime(1);
    return new FailoverWatch(renewals, { key, retire: (scope) => retired.push(scope) } as any);
  }
  beforeEach(() => {
    jest.useFakeTimers();
    renewals = new Map();
    retired = [];
  });
  afterEach(() => void jest.useRealTimers());

  it("renew a replica's connections after pauses that grow to 30 seconds", () => {
    const seconds: number[] = [];
    for (let second = 0; second < 100; second++) {
      connect().sawReadOnly();
      if (retired.splice(0).includes('all')) seconds.push(second);
      jest.advanceTimersByTime(999);
    }
    expect(seconds).toEqual([0, 2, 6, 14, 30, 60, 90]);
  });

  it('renew those of a pool that has had a primary soon, and then every 2 seconds', () => {
    const first = connect();
    first.sawWritable();
    first.sawReadOnly();
    const millis: number[] = [];
    for (let now = 100; now <= 8000; now += 100) {
      retired.length = 0;
      jest.advanceTimersByTime(99);
      connect().sawReadOnly();
      if (retired.includes('all')) millis.push(now);
    }
    expect(millis).toEqual([100, 300, 700, 1500, 3100, 5100, 7100]);
  });

  it('are acted on at once if a connection could write since the last renewal', () => {
    connect().sawReadOnly();
    const next = connect();
    expect(next.isInDoubt).toBe(true);
    next.sawWritable();
    expect(next.isInDoubt).toBe(false);
    next.sawReadOnly();
    expect(retired).toEqual(['all', 'all']);
  });

  it('from an old connection spare its replacements', () => {
    const old = connect();
    connect().sawReadOnly();
    connect().sawWritable();
    old.sawReadOnly();
    expect(retired).toEqual(['all', 'object']);
  });

  it('count for each key alone, and are forgotten', () => {
    connect('a').sawReadOnly();
    connect('b').sawReadOnly();
    expect(retired).toEqual(['all', 'all']);
    jest.advanceTimersByTime(600_000);
    connect('c').sawReadOnly();
    expect([...renewals.keys()]).toEqual(['c']);
  });
});
