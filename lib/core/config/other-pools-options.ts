import { flag, integer, millis } from './value-types.js';

/** Our option for one of another pool's. A note alone means that we have no such option. */
export interface Equivalent {
  readonly option?: string;
  /** The other pool's value as ours is written. `undefined` if it cannot be read, or has no match. */
  readonly convert?: (value: unknown) => string | undefined;
  readonly note?: string;
}

const anyMillis = millis(0, 'no limit');

/** `zero` is our word for what the other pool means by 0. */
function duration(option: string, unit: 'ms' | 's', zero: number, note?: string): Equivalent {
  return {
    option,
    note,
    convert(value) {
      const number = integer.parse(value);
      const amount = number ?? anyMillis.parse(value);
      if (amount === undefined) return undefined;
      if (amount <= 0) return String(amount === 0 ? zero : -1);
      return `'${amount}${number === undefined ? 'ms' : unit}'`;
    },
  };
}

function size(option: string, zero = 0): Equivalent {
  return {
    option,
    convert(value) {
      const number = integer.parse(value);
      return number === undefined ? undefined : String(number === 0 ? zero : Math.max(number, -1));
    },
  };
}

const toggle = (option: string): Equivalent => ({
  option,
  convert: (value) => flag.parse(value)?.toString(),
});

const IN_SECONDS = 'Mind the unit: a bare number is seconds there and milliseconds here';
const SOFT_IDLE = 'softMinEvictableIdleTimeMillis';

/** Each row has the other pools' names for one thing. */
const ROWS: [names: string, Equivalent][] = [
  [
    'max maxActive maxThreads maximumPoolSize maxPoolSize poolSize maxConnections',
    size('maxTotal'),
  ],
  ['connectionLimit', size('maxTotal', -1)],
  ['maxPerRoute', size('maxTotalPerKey')],
  ['min minimumIdle minSpareThreads', size('minIdle')],
  ['maxWaitingClients', size('maxWaiters')],
  ['queueLimit', size('maxWaiters', -1)],
  ['waitForConnections', toggle('blockWhenExhausted')],
  [
    'fifo',
    {
      option: 'lifo',
      convert: (value) => (flag.parse(value) === undefined ? undefined : `${!flag.parse(value)}`),
      note: 'It means the opposite',
    },
  ],
  ['connectionTimeout connectionTimeoutMillis', duration('maxWaitMillis', 'ms', -1)],
  ['acquireTimeoutMillis acquireTimeout acquire', duration('maxWaitMillis', 'ms', -1)],
  ['maxWait maxWaitDuration', duration('maxWaitMillis', 'ms', 0)],
  ['idleTimeout idleTimeoutMillis softIdleTimeoutMillis idle', duration(SOFT_IDLE, 'ms', -1)],
  ['softMinEvictableIdleDuration softMinEvictableIdleTime', duration(SOFT_IDLE, 'ms', -1)],
  [
    'minEvictableIdleDuration minEvictableIdleTime',
    duration('minEvictableIdleTimeMillis', 'ms', -1),
  ],
  [
    'evictionRunIntervalMillis reapIntervalMillis durationBetweenEvictionRuns timeBetweenEvictionRuns',
    {
      option: 'timeBetweenEvictionRunsMillis',
      note: 'Left out, it follows from the other options',
    },
  ],
  [
    'maxLifetime maxAge maxConnLifetimeMillis maxConnDuration',
    duration('maxLifetimeMillis', 'ms', -1),
  ],
  ['maxLifetimeSeconds', duration('maxLifetimeMillis', 's', -1, IN_SECONDS)],
  ['validationInterval', duration('validateAfterInactivityMillis', 'ms', 0)],
  ['validationTimeout destroyTimeoutMillis', duration('hookTimeoutMillis', 'ms', -1)],
  ['validationQueryTimeout', duration('hookTimeoutMillis', 's', -1, IN_SECONDS)],
  ['testOnConnect', toggle('testOnCreate')],
  ['createRetryIntervalMillis', duration('createBackoffMillis', 'ms', -1)],
  [
    'keepaliveTime',
    {
      option: 'testWhileIdle',
      note: 'It tests idle objects in each maintenance run, which timeBetweenEvictionRunsMillis can time',
    },
  ],
  ['evictionPolicyClassName', { option: 'evictionPolicy', note: 'It takes a function' }],
  [
    'leakDetectionThreshold',
    duration(
      'suspectTimeout',
      'ms',
      -1,
      'Mind the unit: a bare number is milliseconds there and seconds here',
    ),
  ],
  ['removeAbandoned', toggle('removeAbandonedOnMaintenance')],
  ['abandonedUsageTracking', toggle('useUsageTracking')],
  [
    'abandonWhenPercentageFull',
    { option: 'removeAbandonedOnBorrow', note: 'It reclaims only when the pool is nearly full' },
  ],
  ['name poolName', { note: "Set the pool's name, beside its config" }],
  [
    'initializationFailTimeout ignoreExceptionOnPreLoad',
    { note: "Set the pool's failFast, beside its config" },
  ],
  [
    'validationQuery connectionTestQuery',
    { note: 'Give postgresFactory() or mysqlFactory() a validationQuery' },
  ],
  ['connectionInitSql connectionInitSqls initSQL onConnect', { note: "That is the factory's job" }],
  [
    'url jdbcUrl connectionString host port database user username password ssl',
    { note: 'Give it to the factory' },
  ],
  [
    'autoCommit defaultAutoCommit readOnly defaultReadOnly transactionIsolation defaultTransactionIsolation',
    { note: 'Use @Transactional(), which takes isolation and readOnly' },
  ],
  [
    'priorityRange',
    { note: 'Leave it out: any borrow may have a priority, and higher goes first' },
  ],
  ['fairness fairQueue', { note: 'Leave it out: the queue is always fair' }],
  ['rollbackOnReturn', { note: 'Leave it out: the SQL factories always roll back on return' }],
  ['allowPoolSuspension', { note: 'Leave it out: every pool has pause() and resume()' }],
  ['autostart', { note: 'Leave it out: Nest starts the pool, and elsewhere preparePool() does' }],
  ['allowExitOnIdle', { note: 'Give it to postgresFactory or mysqlFactory, in the options' }],
  [
    'registerMbeans jmxEnabled jmxName metricRegistry',
    { note: 'Leave it out: use stats(), or nestjs-pool/otel' },
  ],
  [
    'poolPreparedStatements maxOpenPreparedStatements',
    { note: 'Give it to postgresFactory, in its second argument' },
  ],
  [
    'driverClassName dataSourceClassName jdbcInterceptors',
    { note: 'Leave it out: that is up to the driver' },
  ],
];

/** Makes `maximum-pool-size`, `MAXIMUM_POOL_SIZE` and Spring's full property name the same. */
export function foldName(name: string): string {
  const last = name.slice(-64).split('.').at(-1)!;
  return last.toLowerCase().replace(/[^a-z]/g, '');
}

const EQUIVALENTS = new Map(
  ROWS.flatMap(([names, equivalent]) =>
    names.split(' ').map((name) => [foldName(name), equivalent] as const),
  ),
);

/** Looks up an option of HikariCP, Tomcat JDBC, DBCP, pg-pool, mysql2, generic-pool or tarn. */
export function equivalentOf(name: string): Equivalent | undefined {
  return EQUIVALENTS.get(foldName(name));
}
