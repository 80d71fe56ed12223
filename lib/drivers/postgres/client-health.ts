import type { Client, DatabaseError } from 'pg';
import type { CreateContext } from '../../core/interfaces/pooled-object-factory.interface.js';
import type { FailoverWatch } from '../../sql/factory/failover-watch.js';
import { activeQuery, parametersOf } from './client-internals.js';

const READ_ONLY_TRANSACTION = '25006';
const NOT_SUPPORTED = '0A000';
const NO_SUCH_STATEMENT = '26000';
const DUPLICATE_STATEMENT = '42P05';

const READ_ONLY_BY_DEFAULT = 'default_transaction_read_only';
const SETS_SESSION = /\bSET\s|\bset_config\b/i;

/**
 * Watches a client's replies for signs that it should not be lent again. It listens to the
 * protocol, so it hears of an error whoever catches it.
 */
export class ClientHealth {
  lastActiveAt = performance.now();
  /** A write was refused, and only a query can tell whether the session or the transaction did. */
  needsCheck = false;

  private status = 'I';
  /** A command has completed since `status` was reported, and it may have been a BEGIN. */
  private isStatusStale = false;
  private wasWriteRefused = false;
  // PostgreSQL reports these two from version 14 on.
  private isStandby?: boolean;
  private isReadOnlyByDefault?: boolean;
  private isSetByBorrower = false;
  private isReplica = false;

  constructor(
    private readonly client: Client,
    private readonly context: CreateContext,
    private readonly failover: FailoverWatch,
  ) {
    client.connection
      .on('parameterStatus', (message) => this.onParameter(message))
      .on('commandComplete', () => (this.isStatusStale = true))
      .prependListener('errorMessage', (error: DatabaseError) => this.onError(error))
      .prependListener('readyForQuery', ({ status }: { status: string }) => this.onReady(status));
  }

  /** Tells a new connection that can write from one that is read-only. */
  async checkNew(): Promise<void> {
    const isWritable =
      this.isStandby === undefined
        ? this.failover.isInDoubt && !(await this.askIfReadOnly())
        : !this.isStandby && !this.isReadOnlyByDefault;
    if (isWritable) this.failover.sawWritable();
  }

  /** On a replica, a refused write is no sign of a failover. */
  expectReadOnly(): void {
    this.isReplica = true;
  }

  /** Call it outside any transaction. */
  async check(): Promise<void> {
    this.needsCheck = false;
    if (await this.askIfReadOnly()) this.onReadOnlySession();
  }

  private async askIfReadOnly(): Promise<boolean> {
    // Counted, because the app's type parsers may change any value.
    const { rowCount } = await this.client.query(
      "SELECT WHERE current_setting('transaction_read_only') = 'on'",
    );
    return rowCount === 1;
  }

  private onParameter(message: { parameterName: string; parameterValue: string }): void {
    const isOn = message.parameterValue === 'on';
    if (message.parameterName === 'in_hot_standby') this.isStandby = isOn;
    if (message.parameterName !== READ_ONLY_BY_DEFAULT) return;
    this.isReadOnlyByDefault = isOn;
    this.isSetByBorrower = isOn && SETS_SESSION.test(activeQuery(this.client)?.text ?? '');
  }

  private onError({ code, routine }: DatabaseError): void {
    if (code === READ_ONLY_TRANSACTION) {
      const isOutsideTransaction = this.status === 'I' && !this.isStatusStale;
      if (isOutsideTransaction || this.isStandby || this.isReadOnlyByDefault) {
        this.onReadOnlySession();
      } else {
        this.wasWriteRefused = true;
      }
    } else if (
      // Each of these is a prepared statement that pg and the server will never agree on again.
      code === DUPLICATE_STATEMENT ||
      (code === NO_SUCH_STATEMENT && activeQuery(this.client)?.name) ||
      (code === NOT_SUPPORTED &&
        routine === 'RevalidateCachedQuery' &&
        !activeQuery(this.client)?.plan)
    ) {
      this.context.retire('object');
    }
  }

  private onReady(status: string): void {
    this.lastActiveAt = performance.now();
    this.status = status;
    this.isStatusStale = false;
    if (!this.wasWriteRefused) return;

    // A change in the server's configuration is reported only after the statement that met it.
    this.wasWriteRefused = false;
    if (this.isReadOnlyByDefault) this.onReadOnlySession();
    else if (this.isReadOnlyByDefault === undefined) this.needsCheck = true;
  }

  private onReadOnlySession(): void {
    if (this.isReplica) return;
    if (parametersOf(this.client).options?.includes(READ_ONLY_BY_DEFAULT)) return;
    if (this.isSetByBorrower) this.context.retire('object');
    else this.failover.sawReadOnly();
  }
}
