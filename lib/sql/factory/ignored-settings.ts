import { WRAPPERS } from './driver-config.js';

const ofOwnPool = (advice: string) => `is a setting of the driver's own pool. ${advice}`;
const inConfig = (name: string) => ofOwnPool(`Set ${name} in the pool's config`);
const each = (names: string[], advice: string) => names.map((name) => [name, advice] as const);

/** What people put among a connection's settings that the driver would ignore, and where it goes. */
export const IGNORED_SETTINGS: ReadonlyMap<string, string> = new Map([
  ...each(['max', 'connectionLimit', 'poolSize'], inConfig('maxTotal')),
  ...each(['idleTimeout', 'idleTimeoutMillis'], inConfig('softMinEvictableIdleTimeMillis')),
  ['min', inConfig('minIdle')],
  ['maxIdle', inConfig('maxIdle')],
  ['maxUses', inConfig('maxUses')],
  ['queueLimit', inConfig('maxWaiters')],
  ['maxLifetimeSeconds', inConfig('maxLifetimeMillis')],
  ['allowExitOnIdle', ofOwnPool("Set it in the factory's second argument")],
  ['resetOnRelease', ofOwnPool("Set resetSession in the factory's second argument")],
  ...each(['onConnect', 'verify'], ofOwnPool("Use a drop-in pool's connect event")),
  ['applicationName', 'pg calls application_name'],
  ['statementTimeout', 'pg calls statement_timeout'],
  ['connectTimeoutMS', 'pg calls connectionTimeoutMillis'],
  ...each(WRAPPERS, "is an ORM's. Put its settings beside the others"),
  ...each(
    ['poolPreparedStatements', 'maxOpenPreparedStatements', 'resetQuery', 'session'],
    'belongs in its second argument',
  ),
]);
