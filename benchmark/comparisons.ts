/** Contenders that are measured in turn, and compared with each other only. */
export interface Comparison {
  suite: string;
  title: string;
  trial: string;
  /** The trial's arguments for each contender. Ratios are those of the first to each of the others. */
  contenders: Record<string, unknown[]>;
  roundMillis?: number;
}

const named = (names: string[], args: (name: string) => unknown[]) =>
  Object.fromEntries(names.map((name) => [name, args(name)]));

/** Adds the first contender as the checkout in `BASELINE` has it, if there is one. */
const withBaseline = (contenders: Comparison['contenders']) =>
  process.env.BASELINE
    ? { ...contenders, baseline: ['baseline', ...Object.values(contenders)[0]!] }
    : contenders;

const POOLS = [
  'nestjs-pool',
  'generic-pool',
  'tarn',
  'lightning-pool',
  'sequelize-pool',
  'bare queue',
];
const ROUTES = ['@UsePooled', 'try/finally', 'interceptor', 'request scope'];

/** A file of `orms/`, one of its workloads, and the number of callers. */
const STATEMENTS: Record<string, [string, string, number?]> = {
  'pg: a row by key': ['pg', 'byKey'],
  'pg: a row by key, 100 callers': ['pg', 'byKey', 100],
  'pg: a join of four tables': ['pg', 'join'],
  'pg: a join of four tables, 100 callers': ['pg', 'join', 100],
  'pg: statements that never repeat': ['pg', 'unique'],
  'Kysely: a row by key': ['kysely', 'byKey'],
  'Kysely: a join of four tables': ['kysely', 'join'],
  'Kysely: a transaction of two joins': ['kysely', 'twoJoins'],
  'Kysely: a transaction of two reads by key': ['kysely', 'twoByKey'],
  'TypeORM: find with relations': ['typeorm', 'join'],
  'Prisma: findFirst with relations': ['prisma', 'join'],
  'Drizzle: a join of four tables': ['drizzle', 'join'],
};

const cycles = (suite: string, pools: string[]) =>
  [1, 100, 10_000].map((borrowers) => ({
    suite,
    title: borrowers === 1 ? '1 borrower' : `${borrowers.toLocaleString('en')} borrowers`,
    trial: 'engine',
    // Filling and draining a long queue must be a small part of a round.
    ...(borrowers > 1000 && { roundMillis: 500 }),
    contenders: named(pools, (name) => [name, borrowers]),
  }));

export const comparisons: Comparison[] = [
  ...cycles('engine', POOLS),
  ...cycles('awaited', [
    'nestjs-pool, awaited',
    'generic-pool, no limit',
    'lightning-pool',
    'sequelize-pool',
  ]),
  {
    suite: 'scale',
    title: 'Keys, each with an idle object',
    trial: 'scale',
    contenders: {
      plain: [{ maxTotal: 10, borrowers: 1 }],
      '1,000 keys': [{ maxTotal: 1000, borrowers: 1, keys: 1000 }],
      '10,000 keys': [{ maxTotal: 10_000, borrowers: 1, keys: 10_000 }],
    },
  },
  {
    suite: 'scale',
    title: 'Pool size, with ten borrowers an object',
    trial: 'scale',
    contenders: {
      '10 objects': [{ maxTotal: 10, borrowers: 100 }],
      '100 objects': [{ maxTotal: 100, borrowers: 1000 }],
    },
  },
  {
    suite: 'scale',
    title: 'Keys sharing 64 slots, so that every borrow replaces an object',
    trial: 'scale',
    contenders: {
      '1,000 keys': [{ maxTotal: 64, borrowers: 100, keys: 1000 }],
      '10,000 keys': [{ maxTotal: 64, borrowers: 100, keys: 10_000 }],
    },
  },
  ...Object.entries({
    '1 borrower': { maxTotal: 10, borrowers: 1 },
    '100 borrowers': { maxTotal: 10, borrowers: 100 },
    '10,000 borrowers': { maxTotal: 10, borrowers: 10_000 },
    '1,000 keys with idle objects': { maxTotal: 1000, borrowers: 1, keys: 1000 },
    '1,000 keys sharing 64 slots': { maxTotal: 64, borrowers: 100, keys: 1000 },
  }).map(([title, shape]) => ({
    suite: 'baseline',
    title,
    trial: 'scale',
    ...(shape.borrowers > 1000 && { roundMillis: 500 }),
    contenders: { 'this build': [shape], baseline: ['baseline', shape] },
  })),
  ...['Fastify', 'Express'].map((adapter) => ({
    suite: 'request',
    title: adapter,
    trial: 'request',
    roundMillis: 300,
    contenders: named(ROUTES, (name) => [adapter, name]),
  })),
  ...['pool.use()', 'PoolService.run()'].map((ours) => ({
    suite: 'postgres',
    title: 'Primary-key SELECT',
    trial: 'postgres',
    roundMillis: 300,
    contenders: withBaseline(named([ours, 'pg.Pool'], (name) => [name])),
  })),
  ...[0, 50].map((pause) => ({
    suite: 'postgres',
    title: pause ? 'Two queries, 50 ms apart' : 'A query through the drop-in',
    trial: 'drop-in',
    roundMillis: pause ? 1000 : 300,
    contenders: withBaseline(named(['createPgPool()', 'pg.Pool'], (name) => [name, pause])),
  })),
  ...[0, 1].map((delay) => ({
    suite: 'transactions',
    title: delay ? 'A transaction, with 1 ms of delay' : 'A transaction of two statements',
    trial: 'transactional',
    roundMillis: delay ? 600 : 300,
    contenders: withBaseline(
      named(
        ['@Transactional', 'BEGIN and COMMIT on pg.Pool', '@nestjs-cls/transactional'],
        (name) => [name, delay],
      ),
    ),
  })),
  ...Object.entries(STATEMENTS).map(([title, [library, work, callers = 10]]) => ({
    suite: 'statements',
    title,
    trial: 'statements',
    roundMillis: 400,
    contenders: named(
      [
        'cache on',
        'cache off',
        'pg.Pool',
        ...(library === 'pg' && work !== 'unique' ? ['postgres.js'] : []),
      ],
      (pool) => [pool, library, work, callers],
    ),
  })),
  ...[
    ['replica: true', "the replica's own drop-in"],
    ['PoolService.onReplica()', "the replica's own drop-in", 'the same, in an async context'],
  ].map((names) => ({
    suite: 'replicas',
    title: 'A read on a replica',
    trial: 'replica',
    roundMillis: 300,
    contenders: named(names, (name) => [name]),
  })),
  ...[
    { job: 'text', title: 'Bytes of text in one statement', size: 1_000_000 },
    { job: 'nesting', title: 'Nested calls inside each other', size: 1000 },
    { job: 'queue', title: 'Statements queued on one connection', size: 10_000 },
  ].map(({ job, title, size }) => ({
    suite: 'growth',
    title,
    trial: 'growth',
    contenders: Object.fromEntries(
      [size, size * 10].map((each) => [each.toLocaleString('en'), [job, each]]),
    ),
  })),
  ...[0, 5000].map((rounds) => ({
    suite: 'worker',
    title: rounds === 0 ? 'An empty task' : 'A hash of 5,000 rounds',
    trial: 'worker',
    contenders: named(['nestjs-pool', 'piscina'], (name) => [name, rounds]),
  })),
  {
    suite: 'costs',
    title: 'A borrow, one call and a return',
    trial: 'features',
    contenders: {
      'all off': [null],
      removeAbandonedOnBorrow: [{ removeAbandonedOnBorrow: true }],
      useUsageTracking: [{ useUsageTracking: true }],
      logAbandoned: [{ logAbandoned: true }],
      'the last two together': [{ logAbandoned: true, useUsageTracking: true }],
    },
  },
  {
    suite: 'costs',
    title: 'A method call',
    trial: 'handle',
    contenders: { 'raw object': ['object'], '@Pooled': ['handle'], '@InjectPooled': ['injected'] },
  },
  {
    suite: 'admin',
    title: 'A request on Fastify, with nobody watching the admin page',
    trial: 'request',
    roundMillis: 300,
    contenders: named(['@UsePooled, admin page', '@UsePooled'], (name) => ['Fastify', name]),
  },
  {
    suite: 'budget',
    title: 'A borrow of an idle object',
    trial: 'budget',
    contenders: { 'with a budget': [true], 'with none': [false] },
  },
  ...[
    ['sandbox', 'PostgreSQL'],
    ['mysql-sandbox', 'MySQL'],
  ].map(([suite, server]) => ({
    suite: suite!,
    title: `A test that writes a row, and its clean-up, on ${server}`,
    trial: 'sandbox',
    roundMillis: 300,
    contenders: named(['openSandbox()', 'TRUNCATE of 20 tables'], (name) => [server, name]),
  })),
  {
    suite: 'memory',
    title: 'Heap',
    trial: 'memory',
    contenders: { 'idle object': ['idle'], waiter: ['waiter'] },
  },
];
