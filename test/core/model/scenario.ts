import fc from 'fast-check';

export const KEYS = ['a', 'b', 'c'];

const weighted = <T>(...choices: [number, T][]) =>
  fc.constantFrom(...choices.flatMap(([weight, value]) => Array<T>(weight).fill(value)));
const rarely = weighted([3, false], [1, true]);

/** `pick` chooses among the keys, borrows or objects that there are when the action runs. */
const action = fc.record({
  name: weighted(
    [24, 'borrow'],
    [12, 'release'],
    [14, 'finishSlowHook'],
    [10, 'advance'],
    [4, 'abort'],
    [3, 'endAgain'],
    [3, 'invalidate'],
    [3, 'die'],
    [1, 'retire'],
    [3, 'evict'],
    [2, 'clear'],
    [2, 'addObject'],
    [2, 'probe'],
    [1, 'touch'],
    [1, 'toggleOutage'],
    [1, 'close'],
    [3, 'reconfigure'],
    [1, 'pause'],
    [2, 'resume'],
    [1, 'revoke'],
    [3, 'setPermits'],
  ),
  pick: fc.noBias(fc.nat(359)),
  microtasksAfter: weighted([4, 0], [1, 1], [1, 2], [1, 4]),
});

/** What successive calls of one hook or listener do. The list repeats. */
const script = fc.array(
  fc.record({
    timing: weighted([4, 'sync'], [3, 'async'], [5, 'slow'], [1, 'hang']),
    outcome: weighted([10, 'ok'], [1, 'throw'], [1, 'refuse']),
    callsBack: fc.option(action, { freq: 2, nil: undefined }),
  }),
  { minLength: 1, maxLength: 5 },
);
const optionalScript = fc.option(script, { freq: 3, nil: undefined });

const sharedConfig = {
  lifo: fc.boolean(),
  blockWhenExhausted: weighted([7, true], [1, false]),
  maxWaitMillis: weighted([4, 100], [2, 300], [1, -1], [1, 0]),
  maxWaiters: weighted([5, -1], [1, 0], [1, 2]),
  testOnCreate: rarely,
  testOnBorrow: fc.boolean(),
  validateAfterInactivityMillis: weighted([3, -1], [1, 30]),
  testOnReturn: rarely,
  testWhileIdle: fc.boolean(),
  minEvictableIdleTimeMillis: weighted([2, -1], [1, 60]),
  numTestsPerEvictionRun: weighted([3, -1], [1, 1]),
  timeBetweenEvictionRunsMillis: fc.constantFrom(undefined, 70, -1),
  maxLifetimeMillis: weighted([3, -1], [1, 200]),
  maxUses: weighted([3, -1], [1, 2]),
  createTimeoutMillis: fc.constantFrom(80, 300),
  hookTimeoutMillis: fc.constantFrom(40, 150),
  targetWaitMillis: weighted([2, -1], [1, 4]),
  maxPerGroup: weighted([3, -1], [1, 1], [1, 2]),
  createBackoffMillis: weighted([3, -1], [1, 15], [1, 60]),
};

const idleLimits = weighted(
  [4, { min: 0, max: -1 }],
  [2, { min: 1, max: -1 }],
  [1, { min: 0, max: 0 }],
  [1, { min: 1, max: 1 }],
);

const plainSizes = fc
  .tuple(weighted([3, 1], [3, 2], [2, 4], [1, -1]), idleLimits)
  .map(([maxTotal, idle]) => ({ maxTotal, minIdle: idle.min, maxIdle: idle.max }));

const keyedSizes = fc
  .tuple(fc.constantFrom(1, 2, 3, 4, -1), fc.constantFrom(1, 2, -1), idleLimits, rarely)
  .map(([maxTotal, maxTotalPerKey, idle, overridden]) => ({
    maxTotal,
    maxTotalPerKey,
    minIdlePerKey: idle.min,
    maxIdlePerKey: idle.max,
    perKey: overridden ? { a: { maxTotal: 3 } } : {},
  }));

export const scenarios = (keyed: boolean) =>
  fc.record({
    keyed: fc.constant(keyed),
    sizes: (keyed ? keyedSizes : plainSizes) as fc.Arbitrary<object>,
    config: fc.record(sharedConfig),
    // Each is off in most schedules, so that they are tried alone as well as together.
    uses: fc.record({ priorities: rarely, groups: rarely, liveControl: rarely, budget: rarely }),
    abandoned: fc.record({
      removeAbandonedOnBorrow: rarely,
      removeAbandonedOnMaintenance: rarely,
      removeAbandonedTimeout: fc.constant('90ms'),
    }),
    scripts: fc.record({
      create: script,
      destroy: script,
      validate: script,
      activate: optionalScript,
      passivate: optionalScript,
      listener: optionalScript,
    }),
    jitterSeed: fc.nat(1000),
    // The actions of one step overlap: nothing waits for the pool to come to rest between them.
    steps: fc.array(fc.array(action, { minLength: 1, maxLength: 3 }), {
      maxLength: 30,
      size: 'max',
    }),
  });

type ValueOf<Arbitrary> = Arbitrary extends fc.Arbitrary<infer Value> ? Value : never;
export type Scenario = ValueOf<ReturnType<typeof scenarios>>;
export type Action = ValueOf<typeof action>;
