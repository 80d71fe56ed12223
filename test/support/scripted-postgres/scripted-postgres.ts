import { AsyncResource } from 'node:async_hooks';
import { Duplex } from 'node:stream';
import { Backend } from './backend.js';
import { Fields } from './messages.js';
import { type Rows, Session } from './session.js';
import { NOT_SCRIPTED, SqlError } from './sql-error.js';

const CANCEL_REQUEST = 80877102;
const DELAYS_MILLIS = [0, 0, 0, 1, 1, 2, 4];
/** The messages that run a statement, and so take time. */
const RUNNING = ['Q', 'E'];

/**
 * A PostgreSQL in memory, which pg reaches by its `stream` option. Statements and replies take
 * seeded delays, on the global timers, so that a fake clock makes a run repeat exactly.
 */
export class ScriptedPostgres {
  readonly rows: Rows = new Map();
  /** The SQL that it was sent and does not know. Teach it in `statements.ts`. */
  readonly unknown: string[] = [];
  /** Each text that it has read, and each error, after the connection's process id. */
  readonly log: string[] = [];
  readonly sockets = new Map<number, ScriptedSocket>();
  private lastPid = 0;

  constructor(public seed = 1) {}

  /** For `postgresFactory()` or `new pg.Client()`. Nothing connects to the address. */
  readonly config = {
    host: '127.0.0.1',
    port: 1,
    user: 'scripted',
    database: 'scripted',
    ssl: false,
    stream: (): any => new ScriptedSocket(this, ++this.lastPid),
  };

  /** Ends in a turn of the event loop of its own, as a socket's event has. */
  delay(): Promise<void> {
    this.seed = (Math.imul(this.seed, 1664525) + 1013904223) >>> 0;
    const millis = DELAYS_MILLIS[(this.seed >>> 16) % DELAYS_MILLIS.length]!;
    return new Promise((resolve) => {
      if (millis === 0) setImmediate(resolve);
      else setTimeout(() => setImmediate(resolve), millis);
    });
  }
}

class ScriptedSocket extends Duplex {
  private readonly backend: Backend;
  /** A real socket calls back in the context that opened it, and not in the writer's. */
  private readonly context = new AsyncResource('ScriptedSocket');
  private received = Buffer.alloc(0);
  private requests = Promise.resolve();
  private replies = Promise.resolve();
  private hasStarted = false;
  private hasHungUp = false;
  private interruption: SqlError | undefined;

  constructor(
    private readonly server: ScriptedPostgres,
    private readonly pid: number,
  ) {
    super({ allowHalfOpen: false });
    this.backend = new Backend(new Session(pid, server.rows), {
      send: (bytes) => this.reply(bytes),
      onText: (sql) => server.log.push(`${pid}: ${sql}`),
      onError({ code, message }) {
        server.log.push(`${pid}: ERROR ${code}`);
        if (code === NOT_SCRIPTED) server.unknown.push(message);
      },
    });
  }

  connect() {
    void this.server.delay().then(() => this.destroyed || this.emit('connect'));
    return this;
  }

  setNoDelay = () => this;
  setKeepAlive = () => this;
  ref = () => this;
  unref = () => this;

  override _read() {}

  override _write(chunk: Buffer, _encoding, done: () => void) {
    this.received = Buffer.concat([this.received, chunk]);
    for (;;) {
      // Only the first message has no type.
      const at = this.hasStarted ? 1 : 0;
      const end = this.received.length >= at + 4 ? at + this.received.readInt32BE(at) : Infinity;
      if (this.received.length < end) return done();
      const type = this.received.toString('latin1', 0, at);
      const fields = new Fields(this.received.subarray(at + 4, end));
      this.received = this.received.subarray(end);
      this.hasStarted = true;
      this.inTurn(() => this.handle(type, fields));
    }
  }

  override _final(done: () => void) {
    this.inTurn(() => this.hangUp());
    done();
  }

  /** What was written before still runs, as it does on a real server. */
  override _destroy(error: Error | null, done: (error: Error | null) => void) {
    this.inTurn(() => this.hangUp());
    done(error);
  }

  private inTurn(step: () => void | Promise<void>) {
    this.requests = this.requests.then(() => (this.hasHungUp ? undefined : step()));
  }

  private async handle(type: string, fields: Fields) {
    if (type === '') return this.greet(fields);
    if (type === 'X') return this.hangUp();
    // A cancel stops only what is running when it arrives.
    this.interruption = undefined;
    if (RUNNING.includes(type)) await this.server.delay();
    this.backend.receive(type, fields, this.interruption);
  }

  private greet(fields: Fields) {
    if (fields.int32() !== CANCEL_REQUEST) {
      this.server.sockets.set(this.pid, this);
      return this.backend.start();
    }
    const target = this.server.sockets.get(fields.int32());
    if (target)
      target.interruption = new SqlError('57014', 'canceling statement due to user request');
    this.hangUp();
  }

  private hangUp() {
    this.hasHungUp = true;
    this.server.sockets.delete(this.pid);
    this.reply(null);
  }

  private reply(bytes: Buffer | null) {
    this.replies = this.replies.then(async () => {
      await this.server.delay();
      if (!this.destroyed) this.context.runInAsyncScope(() => this.push(bytes));
    });
  }
}
