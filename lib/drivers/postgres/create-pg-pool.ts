import type pg from 'pg';
import { matching } from '../../core/config/value-types.js';
import { watchChunks } from '../../core/handle/watch-chunks.js';
import { noop } from '../../core/utils/promises.js';
import { OrmLink } from '../../orms/common/orm-link.js';
import { type Settings, settingsCheck } from '../../orms/common/settings-check.js';
import { serveAsConnectionPool } from '../../orms/knex/connection-pool-option.js';
import { ADDS_LISTENER, asClient } from '../../sql/drop-in/as-client.js';
import type { Checkout } from '../../sql/drop-in/checkout.js';
import {
  type DropInOptions,
  readDropInOptions,
  type SqlPool,
} from '../../sql/drop-in/drop-in-options.js';
import { DropIn } from '../../sql/drop-in/drop-in.js';
import { withOverrides } from './client-internals.js';
import { emitConnectionEvents } from './connection-events.js';
import { comparePgSettings } from './compare-settings.js';
import { pgOrmDriver } from './orm-driver.js';
import { settingsForOtherPg } from './other-pg-copy.js';
import { pgDriver } from './pg-driver.js';
import {
  type Callback,
  inCallersContext,
  PgStatement,
  submitQuery,
  rejection,
} from './pg-statement.js';
import { isSubmittable } from './pg-stream.js';
import { PgConnection, postgresDialect } from './pg-connection.js';
import { spoilsConnection } from './spoils-connection.js';
import { keepingMessageListeners } from './server-messages.js';
import { routingSlaves } from './typeorm-replication.js';

export interface PgPoolOptions extends DropInOptions {
  /** Type parsers for this pool's statements alone, as `pg.Pool` takes them. */
  types?: pg.CustomTypesConfig;
}

type ConnectCallback = (error: unknown, client?: pg.PoolClient, release?: () => void) => void;

const typeParsers = matching(
  'an object with a getTypeParser() method',
  (value) => typeof (value as Partial<pg.CustomTypesConfig>).getTypeParser === 'function',
);

/** Once its lease has ended, a checkout's statements must not come near the connection. */
function wrappedConnection({ isOver, queue: { connection } }: Checkout): PgConnection | undefined {
  const isWrapped = connection instanceof PgConnection && connection.hasWrapper;
  return isWrapped && !isOver ? connection : undefined;
}

/** Gives a `pg.Pool`'s methods their work. */
class PgDropIn {
  private readonly dropIn: DropIn;

  constructor(
    private readonly face: pg.Pool,
    pool: SqlPool,
    private readonly options: PgPoolOptions,
    settings: Settings,
  ) {
    const check = settingsCheck(pool, 'postgresFactory', settings, comparePgSettings);
    this.dropIn = new DropIn(pool, postgresDialect, options, 'createPgPool', check);
    emitConnectionEvents(face, this.dropIn, settings);
  }

  connect(callback?: ConnectCallback): Promise<pg.PoolClient> | undefined {
    const connected = new Promise<pg.PoolClient>((resolve, reject) => {
      this.checkOut(undefined, reject, (checkout) => resolve(this.clientFor(checkout)));
    });
    if (!callback) return connected;
    // Outside the promise, so that what the callback throws is an uncaught exception, as with pg.
    connected.then(
      (client) => process.nextTick(callback, undefined, client, client.release.bind(client)),
      (error: unknown) => process.nextTick(callback, error, undefined, noop),
    );
    return undefined;
  }

  query(config: unknown, second?: unknown, third?: unknown): Promise<unknown> | undefined {
    const values = typeof second === 'function' ? undefined : second;
    const callback = [config, second, third].find((each) => typeof each === 'function');
    if (callback) {
      this.send(config, values, inCallersContext(callback as Callback));
      return undefined;
    }
    return new Promise((resolve) => {
      this.send(config, values, (error, result) => resolve(error ? rejection(error) : result));
    });
  }

  end(callback?: (error?: Error) => void): Promise<void> | undefined {
    const face = this.face as { ending: boolean; ended: boolean };
    const ended = face.ending
      ? Promise.reject(new Error('Called end on pool more than once'))
      : this.dropIn.drain().then(() => void (face.ended = true));
    face.ending = true;
    if (!callback) return ended;
    ended.then(() => callback(), callback);
    return undefined;
  }

  private send(config: unknown, values: unknown, callback: Callback): void {
    const refuse = (error: unknown) => process.nextTick(callback, error);
    if (typeof config === 'function')
      return refuse(
        new Error('Passing a function as the first parameter to pool.query is not supported'),
      );
    if (config === null || config === undefined)
      return refuse(new TypeError('Client was passed a null or undefined query'));
    let used: Checkout | undefined;
    const types = this.typesFor(() => used!);
    let client: pg.PoolClient | undefined;
    const done: Callback = (error, result) => {
      try {
        if (client) this.face.emit('release', error, client);
      } finally {
        used!.release(!!error && spoilsConnection(error, config));
        callback(error ?? undefined, result);
      }
    };
    const statement = isSubmittable(config)
      ? undefined
      : new PgStatement(config as string, values, done, types);
    this.checkOut(statement ?? { text: undefined }, refuse, (checkout) => {
      used = checkout;
      if (this.isWatched || wrappedConnection(checkout)) {
        client = this.clientFor(checkout);
        client.query(config as string, values as unknown[], done);
      } else if (statement) checkout.submit(statement);
      else submitQuery(checkout, config, done, undefined, types);
    });
  }

  private checkOut(
    single: { text: string | undefined } | undefined,
    refuse: (error: unknown) => void,
    use: (checkout: Checkout) => void,
  ): void {
    if (this.face.ending)
      return refuse(new Error('Cannot use a pool after calling end on the pool'));
    const served = (checkout: Checkout) => {
      try {
        use(checkout);
      } catch (error) {
        // An `acquire` listener threw.
        checkout.release();
        refuse(error);
      }
    };
    this.dropIn.checkOut(single, served, refuse);
  }

  private get isWatched(): boolean {
    return this.face.listenerCount('acquire') + this.face.listenerCount('release') > 0;
  }

  private typesFor(checkout: () => Checkout): pg.CustomTypesConfig | undefined {
    const { types } = this.options;
    return types && withOverrides(types, () => checkout().shared.lease.object as pg.Client);
  }

  private clientFor(checkout: Checkout): pg.PoolClient {
    const { shared } = checkout;
    const { lease } = shared;
    const types = this.typesFor(() => checkout);
    let wasReleased = false;
    const own = {
      getTypeParser: (oid: number, format?: 'text' | 'binary'): unknown =>
        (types ?? (lease.object as pg.Client)).getTypeParser(oid, format),
      query: (...args: unknown[]) => {
        const wrapped = wrappedConnection(checkout);
        const result = wrapped
          ? wrapped.callWrapper(checkout, args, types)
          : submitQuery(checkout, args[0], args[1], args[2], types);
        if (lease.tracksUse) watchChunks(result, () => lease.touch());
        return result;
      },
      release: (error?: unknown) => {
        // Knex releases a stream's client twice, which its own pool allows.
        if (wasReleased && '__knexUid' in own) return;
        if (wasReleased)
          throw new Error('Release called on client which has already been released to the pool.');
        wasReleased = true;
        try {
          // First, so that a listener can still use it.
          this.face.emit('release', error, client);
        } finally {
          checkout.release(!!error);
        }
      },
    };
    const client: pg.PoolClient = asClient(own, lease.object, (name) =>
      // A connection that has died gets no other holder, and this one may want to hear it out.
      Reflect.get(
        !lease.isOpen && ADDS_LISTENER.test(String(name)) && lease.signal.aborted
          ? lease.object
          : shared.handle,
        name,
      ),
    );
    this.face.emit('acquire', client);
    return client;
  }
}

/** Makes a subclass of `pg.Pool`, as Prisma and Drizzle tell a pool by `instanceof`. */
function poolClassFor(maker: string, pool: SqlPool, given: PgPoolOptions | undefined) {
  const options = readDropInOptions(maker, pool, given, [['types', typeParsers]]);
  const counts = () => pool.internals.occupancy();

  class Pool extends pgDriver.load().Pool {
    constructor(config?: pg.PoolConfig) {
      const types = config?.types ?? options.types;
      super(types && { types });
      const dropIn = new PgDropIn(this, pool, { ...options, types }, { ...config });
      const method = (value: unknown) => ({ value, writable: true, configurable: true });
      Object.defineProperties(this, {
        connect: method(dropIn.connect.bind(dropIn)),
        query: method(dropIn.query.bind(dropIn)),
        end: method(dropIn.end.bind(dropIn)),
        totalCount: { get: () => counts().total },
        idleCount: { get: () => counts().idle },
        waitingCount: { get: () => counts().queued },
      });
      const max = () => pool.internals.capsOf(undefined).total;
      Object.defineProperty(this.options, 'max', { get: max, set: noop });
      serveAsConnectionPool(link.attachTo(Object.assign(this, settingsForOtherPg(this))));
    }
  }
  const link: OrmLink = new OrmLink(pool, options, pgOrmDriver(Pool));
  return { Pool, link };
}

/**
 * A `pg.Pool` for an ORM, whose clients are leases of `pool`. Inside a transaction on `pool`, its
 * statements join that. Its `end()` leaves `pool` open.
 */
export function createPgPool(pool: SqlPool, options?: PgPoolOptions): pg.Pool {
  return new (poolClassFor('createPgPool', pool, options).Pool)();
}

/** A stand-in for the `pg` module whose `Pool` is `createPgPool()`'s, for TypeORM's `driver`. */
export function createPgDriver(pool: SqlPool, options?: PgPoolOptions): typeof pg {
  const { Pool, link } = poolClassFor('createPgDriver', pool, options);
  const forTypeOrm = routingSlaves(keepingMessageListeners(Pool), pool);
  return link.attachTo({ ...pgDriver.load(), Pool: forTypeOrm, native: null });
}
