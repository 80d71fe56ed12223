import { noop } from '../../core/utils/promises.js';
import { type Done, Statement } from '../../sql/statement.js';
import type { PgTarget } from './pg-target.interface.js';

/** A cursor, a stream or a `pg.Query`. */
export interface Submittable {
  submit: unknown;
  text?: unknown;
  callback?: unknown;
  /** What a query stream reads from. */
  cursor?: Submittable;
  handleError(error: unknown, connection?: unknown): void;
  handleReadyForQuery(connection: unknown): void;
  requiresPreparation?: unknown;
  destroy?(error: unknown): void;
  state?: string;
  /** Set while a cursor awaits rows, even if its state is `idle`. */
  _cb?: unknown;
  read?(rows: number, callback?: (error: unknown) => void): unknown;
  close?(callback?: () => void): unknown;
  on?(event: string, listener: () => void): void;
}

export function isSubmittable(config: unknown): config is Submittable {
  return typeof (config as Submittable | undefined)?.submit === 'function';
}

/** A statement that reads its own answer, for as long as it likes. */
export class PgStream extends Statement<PgTarget> {
  private readonly cursor: Submittable;
  private wasClosed = false;

  constructor(private readonly stream: Submittable) {
    const cursor = stream.cursor ?? stream;
    super(typeof cursor.text === 'string' ? cursor.text : undefined);
    this.cursor = cursor;
    // A cursor that has not been sent forgets that it was closed.
    const close = cursor.close?.bind(cursor);
    if (close) cursor.close = (callback) => ((this.wasClosed = true), close(callback));
  }

  override get mayStream(): boolean {
    return true;
  }

  override get isStream(): boolean {
    return !this.stream.requiresPreparation;
  }

  write(target: PgTarget, done: Done): void {
    const { stream } = this;
    const handleError = stream.handleError.bind(stream);
    const handleReady = stream.handleReadyForQuery.bind(stream);
    let isDone = false;
    const finish = (error?: unknown) => {
      if (!isDone) process.nextTick(done, error, error ? undefined : target.lastStatus !== 'I');
      isDone = true;
    };
    stream.handleError = (failure, connection) => {
      const error = this.reported(failure);
      finish(error);
      handleError(error, connection);
    };
    stream.handleReadyForQuery = (connection) => (finish(), handleReady(connection));
    target.forward(stream);
    if (this.wasClosed) this.cursor.close!(noop);
  }

  refuse(error: unknown): void {
    process.nextTick(() => this.stream.handleError(error));
  }

  override stopReading(target: PgTarget, error: unknown): boolean {
    const { cursor } = this;
    if (!cursor.state || cursor.state === 'done') return true;
    // A cursor that has been closed reads as if it had come to its end.
    cursor.read = (_rows, callback) =>
      callback ? setImmediate(callback, error) : Promise.reject(error);
    if (cursor.state !== 'idle' || cursor._cb) return true;
    this.abort(target, error);
    return false;
  }

  override abort(_target: PgTarget, error: unknown): void {
    const { stream } = this;
    stream.on?.('error', noop);
    if (stream.destroy) stream.destroy(error);
    else stream.close?.(noop);
  }
}
