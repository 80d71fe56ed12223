import { AsyncResource } from 'node:async_hooks';
import type { Caller } from '../../context/caller.js';
import { Link, LinkedList } from '../../core/utils/linked-list.js';
import type { SettingsUse } from '../statement-queue.js';
import type { Statement } from '../statement.js';
import { transactionError } from '../transaction-errors.js';
import type { TransactionModes } from '../transaction-modes.interface.js';
import { Participation } from '../transaction-strategy.js';
import type { Transaction } from '../transaction.js';
import { type Contender, JoinedLocks } from './joined-locks.js';

const UNNAMED_SETTING =
  "refuses this set_config() in an ORM's transaction that has joined it. The setting must end with " +
  "the ORM's transaction, so give its name as a literal or a parameter";

const locksByRoot = new WeakMap<Transaction, JoinedLocks>();

/**
 * An ORM's transaction inside another's, whose commit waits for it. It keeps what it would have had on
 * a connection of its own: its locks and savepoints hold others back, and its local settings are its own.
 */
export class JoinedTransaction extends Participation {
  private readonly locks: JoinedLocks;
  private readonly contender: Contender;
  /** The statements behind one that waits for its turn. */
  private readonly behind = new LinkedList<() => void>();
  private stopWaiting: (() => void) | undefined = undefined;
  private hasSettings = false;
  private hasEnded = false;

  constructor(transaction: Transaction, modes: TransactionModes, caller: Caller) {
    super(transaction, modes, caller);
    const { root, queue } = transaction;
    if (!locksByRoot.has(root))
      locksByRoot.set(root, new JoinedLocks(queue.connection.syntax, queue.shared));
    this.locks = locksByRoot.get(root)!;
    const { holder, maxWaitMillis } = caller;
    this.contender = { holder, maxWaitMillis, beganAt: this.locks.now() };
  }

  get isActive(): boolean {
    return !this.hasEnded;
  }

  override begin(): Promise<unknown> {
    this.transaction.join(this.contender);
    return super.begin();
  }

  override async abort(): Promise<void> {
    this.hasEnded = true;
    this.stopWaiting?.();
    this.locks.release(this.contender);
    this.transaction.leave(this.contender);
  }

  /** Calls `submit` in the statement's turn, or else refuses the statement. They keep their order. */
  inTurn(statement: Statement, submit: () => void): void {
    if (!this.stopWaiting) return this.admit(statement, submit);
    this.behind.append(new Link(AsyncResource.bind(() => this.admit(statement, submit))));
  }

  /** Throws for a setting that could not be undone. */
  settingsOf(statement: Statement): SettingsUse | undefined {
    const names = this.transaction.queue.connection.localSettings?.namesIn(statement) ?? [];
    if (!names.every((name) => name !== undefined))
      throw transactionError(this.transaction, UNNAMED_SETTING);
    this.hasSettings ||= names.length > 0;
    return this.hasSettings ? { owner: this, names } : undefined;
  }

  private admit(statement: Statement, submit: () => void): void {
    const { locks, contender } = this;
    const { cancellation } = statement.context;
    const access =
      this.hasEnded || cancellation?.isCancelled ? undefined : locks.accessOf(statement);
    if (!access || locks.tryAcquire(contender, access)) return submit();
    const cancelled = cancellation?.onCancel(() => withdraw() && start());
    const resume = (first: () => void) => {
      cancelled?.leave();
      this.stopWaiting = undefined;
      first();
      for (let link; !this.stopWaiting && (link = this.behind.first);) {
        link.leave();
        link.value();
      }
    };
    const start = AsyncResource.bind(() => resume(submit));
    const refuse = (error: unknown) => resume(() => statement.refuse(error));
    const withdraw = locks.wait({ caller: contender, access, start, refuse });
    // Its client has been released, and so refuses the statement.
    this.stopWaiting = () => withdraw() && start();
  }
}
