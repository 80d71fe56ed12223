import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { expect } from '@jest/globals';
import fc from 'fast-check';
import { until } from '../support/until.js';
import { KEPT_AFTER, onMysql, onPostgres, type Subject } from './subjects.js';

const weighted = (weights: Record<string, number>) =>
  fc.constantFrom(...Object.entries(weights).flatMap(([name, n]) => Array<string>(n).fill(name)));

const step = fc.record({
  action: weighted({
    query: 8,
    connect: 4,
    clientQuery: 4,
    transaction: 2,
    release: 4,
    destroy: 1,
    killIdle: 1,
    killHeld: 1,
    listen: 3,
    migrate: 1,
  }),
  statement: weighted({
    values: 2,
    asArray: 1,
    several: 1,
    empty: 1,
    insert: 4,
    read: 2,
    prepared: 4,
    set: 2,
    show: 3,
    missing: 1,
    badValue: 1,
    timeout: 1,
  }),
  n: fc.integer({ min: 0, max: 3 }),
  withCallback: fc.boolean(),
});

export const programs = fc.record({
  max: fc.integer({ min: 1, max: 3 }),
  hasConnectListener: fc.boolean(),
  steps: fc.array(step, { minLength: 30, maxLength: 40 }),
});

type ValueOf<Arbitrary> = Arbitrary extends fc.Arbitrary<infer Value> ? Value : never;
type Step = ValueOf<typeof step>;
export type Program = ValueOf<typeof programs>;

const describeError = (error) => error.code ?? error.message;

/** Next to another statement on its connection, what a timeout hits is a matter of timing. */
const withoutTimeout = (each: Step) =>
  each.statement === 'timeout' ? { ...each, statement: 'show' } : each;

/** Runs a program on one pool, and writes down all that its user could see after each step. */
export class Run {
  private readonly sockets = new Set<Socket>();
  private readonly held: any[] = [];
  private readonly labels = new Map<number, number>();
  private readonly listened = new Set<string>();
  private events: [connection: number, event: string, ...details: unknown[]][] = [];
  private outcomes: Record<string, unknown> = {};
  private pending = 0;
  private pool: any;

  constructor(
    private readonly subject: Subject,
    private readonly server,
    private readonly table: string,
  ) {}

  readonly onSocket = (socket: Socket) => {
    socket.once('connect', () => this.sockets.add(socket));
    socket.once('close', () => this.sockets.delete(socket));
  };

  async play(pool, { max, hasConnectListener, steps }: Program): Promise<unknown[]> {
    const { subject } = this;
    const trace: unknown[] = [];
    this.pool = pool;
    if (hasConnectListener) this.listen(subject.connectEvent);
    for (const [index, each] of steps.entries())
      trace.push(await this.observe(each, () => this.take(each, `${index}`, max)));
    while (this.held.length > 0)
      trace.push(await this.observe('end', () => this.giveBack(this.held[0], false)));

    await new Promise((resolve) => pool.end(resolve));
    return [...trace, await subject.connect(pool).catch(describeError)];
  }

  private async observe(what: unknown, act: () => unknown) {
    const { subject, pool } = this;
    const hadWaiters = subject.counts(pool).waiting > 0;
    await act();
    await this.settle();
    // The listed difference: mysql2 tells of neither when a connection goes straight to a waiter.
    const isHidden = (event) => subject === onMysql && hadWaiters && /acquire|release/.test(event);
    // Only the events of one connection have an order.
    const events = this.events.filter(([, event]) => !isHidden(event)).sort(([a], [b]) => a - b);
    const seen = { what, events, outcomes: this.outcomes, counts: subject.counts(pool) };
    this.events = [];
    this.outcomes = {};
    return seen;
  }

  private async settle(): Promise<void> {
    const assertQuiet = () => {
      const { total, idle, waiting } = this.subject.counts(this.pool);
      expect({ waiting, total, sockets: total }).toEqual({
        waiting: this.pending,
        total: idle + this.held.length,
        sockets: this.sockets.size,
      });
    };
    await until(async () => (assertQuiet(), await setImmediate(), assertQuiet()), 15_000);
  }

  private async take(each: Step, name: string, max: number): Promise<unknown> {
    const { subject, pool, held, server } = this;
    const { action, n } = each;
    const client = held[n % held.length];
    const sent = held.length < max ? each : withoutTimeout(each);
    if (action === 'query') return this.start(name, this.send(pool, sent));
    if (action === 'connect') return this.start(name, this.checkOut());
    if (action === 'listen') return this.listen(subject.events[n % subject.events.length]);
    if (action === 'migrate') {
      for (const sql of subject.migration(this.table)) await server.admin.query(sql);
    } else if (action === 'killIdle' && held.length < max) {
      await this.killIdle();
    } else if (client) {
      await this.useClient(client, each, name);
    }
  }

  private async useClient(client, each: Step, name: string): Promise<void> {
    const { action } = each;
    const safe = withoutTimeout(each);
    if (action === 'clientQuery') this.start(name, this.send(client, safe));
    if (action === 'transaction') this.start(name, this.transact(client, safe));
    if (action === 'release' || action === 'destroy') this.giveBack(client, action === 'destroy');
    if (action !== 'killHeld') return;
    // The driver's pool lends a connection while its connect listener's statement is still running.
    await this.call(client, 'query', 'SELECT 1');
    await this.server.kill(this.subject.idOf(client));
    await until(() => expect(this.held.includes(client)).toBe(false));
  }

  private start(name: string, work: Promise<unknown>): void {
    this.pending++;
    void work.catch(describeError).then((outcome) => {
      this.outcomes[name] = outcome;
      this.pending--;
    });
  }

  private send(target, { statement, n, withCallback }: Step): Promise<unknown> {
    const [method, ...args] = this.subject.statements(this.table, n)[statement];
    if (withCallback) return this.call(target, method, ...args);
    const isMysql = this.subject === onMysql;
    return (isMysql ? target.promise() : target)
      [method](...args)
      .then((result) => this.subject.rowsOf(isMysql ? result[0] : result));
  }

  private call(target, method: string, ...args: unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) =>
      target[method](...args, (error, result) =>
        error ? reject(error) : resolve(this.subject.rowsOf(result)),
      ),
    );
  }

  private async transact(client, each: Step): Promise<unknown[]> {
    const outcomes = [await this.call(client, 'query', 'BEGIN')];
    let end = each.withCallback ? 'COMMIT' : 'ROLLBACK';
    try {
      outcomes.push(await this.send(client, { ...each, statement: 'insert' }));
      outcomes.push(await this.send(client, each));
    } catch (error) {
      outcomes.push(describeError(error));
      end = 'ROLLBACK';
    }
    return [...outcomes, await this.call(client, 'query', end)];
  }

  private async checkOut(): Promise<number> {
    const client = await this.subject.connect(this.pool);
    const onError = () => {
      this.note(client, 'clientError');
      this.giveBack(client, true);
    };
    this.held.push(Object.assign(client.on('error', onError), { onError }));
    return this.label(client);
  }

  private giveBack(client, isBroken: boolean): void {
    // With a waiter, pg.Pool would take a second release for that one's.
    const mayRepeat = this.subject === onPostgres && this.pending === 0;
    this.held.splice(this.held.indexOf(client), 1);
    this.subject.release(client.off('error', client.onError), isBroken);
    if (mayRepeat) expect(() => client.release()).toThrow('already been released');
  }

  private async killIdle(): Promise<void> {
    const { subject, pool } = this;
    await this.checkOut();
    const client = this.held.at(-1);
    await this.call(client, 'query', 'SELECT 1');
    this.giveBack(client, false);
    await this.settle();
    const { total } = subject.counts(pool);
    await this.server.kill(subject.idOf(client));
    await until(() => expect(subject.counts(pool).total).toBe(total - 1));
  }

  private listen(event: string): void {
    const { subject, pool } = this;
    if (this.listened.has(event)) return;
    this.listened.add(event);
    pool.on(event, (...args) => {
      if (event === 'enqueue') return void this.events.push([-1, event]);
      const client = args.at(-1);
      const error = args.length > 1 && args[0]?.code !== KEPT_AFTER ? args[0] : undefined;
      this.note(client, event, error && describeError(error), error?.client === client);
      if (event === subject.connectEvent) subject.setUp(client);
      if (event === 'release' && !error) this.useInListener(client);
    });
  }

  private useInListener(client): void {
    const connection = this.label(client);
    this.pending++;
    void this.call(client, 'query', 'SELECT 1 AS one')
      .catch(describeError)
      .then((rows) => (this.pending--, this.events.push([connection + 0.5, 'release', rows])));
  }

  private note(client, event: string, ...details: unknown[]): void {
    this.events.push([this.label(client), event, this.subject.databaseOf(client), ...details]);
  }

  /** Numbers the connections in the order in which they are first seen. */
  private label(client): number {
    const id = this.subject.idOf(client);
    if (!this.labels.has(id)) this.labels.set(id, this.labels.size);
    return this.labels.get(id)!;
  }
}
