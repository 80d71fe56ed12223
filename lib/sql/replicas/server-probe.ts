import type { AnyPool } from '../../core/base-generic-object-pool.js';
import type { KeyedCreateContext } from '../../core/index.js';
import { abortable } from '../../core/utils/abortable.js';
import { startTimer } from '../../core/utils/detached.js';
import { noop } from '../../core/utils/promises.js';
import { untraced } from '../factory/untraced.js';
import type { PositionReader, Replication } from './replication.interface.js';

const ANSWER_MILLIS = 2000;
const CONNECT_MILLIS = 3000;
/** A connection stays with its server when the host's name moves to another. */
const LIFETIME_MILLIS = 30_000;
/** Keeps checks that run many times a second from connecting as often. */
const RECONNECT_MILLIS = 500;

/** The server neither answered nor refused. */
export class NoAnswerError extends Error {}

interface Connection {
  readonly object: object;
  readonly reader: PositionReader;
}

/** A connection to a pool's server that is outside the pool, so that a full pool delays no check. */
export class ServerProbe {
  private connection: Connection | undefined = undefined;
  private attemptedAt = -Infinity;
  private isDoubted = false;
  private asking: AbortController | undefined = undefined;
  private readonly closing = new Set<Promise<unknown>>();

  constructor(
    private readonly pool: AnyPool,
    private readonly replication: Replication,
  ) {}

  /** One question at a time. */
  get canAsk(): boolean {
    return !this.asking && (!!this.connection || this.age >= RECONNECT_MILLIS);
  }

  async ask<Answer>(
    key: string | undefined,
    question: (reader: PositionReader) => Promise<Answer>,
  ): Promise<Answer> {
    const asking = (this.asking = new AbortController());
    if (this.age >= (this.isDoubted ? RECONNECT_MILLIS : LIFETIME_MILLIS)) this.disconnect();
    try {
      this.connection ??= await within(CONNECT_MILLIS, asking, this.connect(key, asking.signal));
      const { reader } = this.connection;
      return await within(
        ANSWER_MILLIS,
        asking,
        untraced(() => question(reader)),
      );
    } catch (error) {
      if (!this.replication.isAnswer(error)) this.disconnect();
      throw error;
    } finally {
      this.asking = undefined;
    }
  }

  /** Has the connection replaced soon, since its address may lead to another server by now. */
  doubt(): void {
    this.isDoubted = true;
  }

  async close(): Promise<void> {
    this.asking?.abort(new Error('The lag checks have stopped'));
    this.disconnect();
    await Promise.all(this.closing);
  }

  private get age(): number {
    return performance.now() - this.attemptedAt;
  }

  private async connect(key: string | undefined, signal: AbortSignal): Promise<Connection> {
    this.attemptedAt = performance.now();
    this.isDoubted = false;
    const context = { key, signal, invalidate: noop, retire: noop } as KeyedCreateContext;
    const object = await this.pool.internals.factory.create(context);
    try {
      const reader = untraced(() => this.replication.readerFor(object));
      return { object, reader: await abortable(signal, reader, noop) };
    } catch (error) {
      this.destroy(object);
      throw error;
    }
  }

  private disconnect(): void {
    if (this.connection) this.destroy(this.connection.object);
    this.connection = undefined;
  }

  private destroy(object: object): void {
    const { factory } = this.pool.internals;
    const closed: Promise<unknown> = new Promise((done) =>
      done(factory.destroy?.(object, 'closed')),
    )
      .catch(noop)
      .then(() => this.closing.delete(closed));
    this.closing.add(closed);
  }
}

function within<T>(millis: number, asking: AbortController, work: Promise<T>): Promise<T> {
  const giveUp = () => asking.abort(new NoAnswerError(`No answer within ${millis} ms`));
  // Start-up awaits the first check, and may have nothing else that keeps the process alive.
  const timer = startTimer(giveUp, millis, true);
  return abortable(asking.signal, work, noop).finally(() => clearTimeout(timer));
}
