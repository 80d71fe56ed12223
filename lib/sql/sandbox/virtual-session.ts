import { PoolError } from '../../core/index.js';
import { DONE, noop } from '../../core/utils/promises.js';
import type { SqlConnection } from '../sql-connection.js';
import { type Done, OwnStatement, type Statement } from '../statement.js';
import { type Command, readCommands } from './read-commands.js';
import { CANNOT_ANSWER, refusedError, undoneBy, WOULD_COMMIT } from './sandbox-errors.js';
import type { Objection, Session, Settings } from './sandbox-host.interface.js';
import type { SandboxConnection } from './sandbox-connection.js';
import { VirtualTransaction, withSettings } from './virtual-transaction.js';

const CONTROLS: ReadonlySet<Command['kind']> = new Set([
  'begin',
  'commit',
  'rollback',
  'setModes',
  'savepoint',
  'release',
  'rollbackTo',
]);

/** Plays the server's part for one virtual connection, and turns its transactions into savepoints. */
export class VirtualSession implements Session {
  readonly connection: SqlConnection;
  private transaction: VirtualTransaction | undefined = undefined;
  private settings: Settings = [];
  /** MySQL takes a transaction's modes before its `BEGIN`. */
  private isNextReadOnly = false;
  private isClosed = false;
  private unanswered = 0;
  /** The last of its statements, which run one after another. It never rejects. */
  private last: Promise<void> = DONE;

  constructor(private readonly shared: SandboxConnection) {
    this.connection = shared.host.createVirtual(this);
  }

  get status(): Session['status'] {
    return this.transaction ? (this.transaction.hasFailed ? 'failed' : 'open') : 'idle';
  }

  get activity(): Session['activity'] {
    if (this.unanswered > 0) return 'running';
    return this.transaction ? 'idleInTransaction' : 'idle';
  }

  submit(statement: Statement, done: Done): void {
    const answered: Done = (error, isOpen) => (this.unanswered--, done(error, isOpen));
    this.unanswered++;
    this.last = this.last.then(() => this.perform(statement, answered));
  }

  stop(needsServer: () => boolean): void {
    const { shared } = this;
    if (shared.runningFor(this.connection.object)) return shared.interrupt(needsServer);
    shared.turns.refuse(
      ({ statement }) => shared.interruptionOf(statement!),
      ({ statement }) => !!statement?.isCancelled,
    );
  }

  idle(): Promise<void> {
    return this.last;
  }

  setSettings(settings: Settings): void {
    this.settings = settings;
  }

  get isUsable(): boolean {
    return !this.isClosed;
  }

  /** Rolls back what its borrower has left open. */
  reset(): Promise<void> {
    this.connection.endLease();
    const cleanUp = () => {
      this.isNextReadOnly = false;
      return this.rollback(undefined).catch(noop);
    };
    return (this.last = this.last.then(cleanUp));
  }

  close(): Promise<void> {
    if (this.isClosed) return this.last;
    const { shared } = this;
    const { object } = this.connection;
    this.isClosed = true;
    shared.turns.refuse(
      () => this.closedError(),
      ({ connection, statement }) => connection === object && !!statement,
    );
    const running = shared.runningFor(object);
    if (running?.isStream) running.abort(shared.host.connection, this.closedError());
    if (running) shared.interrupt(() => true);
    return this.reset();
  }

  private async perform(statement: Statement, done: Done): Promise<void> {
    const reply = (error: unknown) => done(error, this.transaction !== undefined);
    try {
      this.shared.assertOpen();
      if (this.isClosed) throw this.closedError();
      const tag = await this.dispatch(statement, reply);
      if (tag) await asIfFromSocket(() => (reply(undefined), statement.answer(tag)));
    } catch (error) {
      this.noteFailure();
      await asIfFromSocket(() => (reply(error), statement.refuse(error)));
    }
  }

  /** Gives the tag of a statement that is answered here, and nothing for one that has been sent. */
  private async dispatch(statement: Statement, reply: (error: unknown) => void) {
    const { poolKey, host } = this.shared;
    const commands = readCommands(statement.text ?? '', host);
    const kinds = [...commands, ...(statement.controls ?? [])].map(({ kind }) => kind);
    if (kinds.includes('implicitCommit') || kinds.includes('reset'))
      throw refusedError(poolKey, WOULD_COMMIT);
    if (!commands.some(({ kind }) => CONTROLS.has(kind)))
      return this.send(statement, commands, reply);
    if (commands.length > 1) return this.sendScript(statement, commands, reply);

    const [command] = commands as [Command];
    const isKnown = statement.controls || statement instanceof OwnStatement;
    if (!isKnown && command.kind !== 'release') throw refusedError(poolKey, CANNOT_ANSWER);
    return this.control(command, statement);
  }

  private async send(statement: Statement, commands: Command[], reply: (error: unknown) => void) {
    const { shared } = this;
    this.assertUsable();
    const own = this.transaction ?? this.newTransaction(statement, false);
    if (!this.transaction) own.end('committed');
    await this.inTurn(statement, async () => {
      await this.enter();
      const changes = await shared.send(own.connection, statement, this.termsOf(own), (error) => {
        if (error) this.noteFailure();
        else if (commands.some(({ mayWrite }) => mayWrite)) shared.savepoints.noteWrite(own);
        reply(error);
      });
      if (!changes) return;
      own.addSettings(changes.local);
      this.settings = withSettings(this.settings, changes.session);
    });
  }

  private sendScript(statement: Statement, commands: Command[], reply: (error: unknown) => void) {
    return new Promise<void>((resolve, reject) => {
      let [sent, part] = [0, DONE];
      const finish = (error: unknown) => (reply(error), resolve(part));
      const nextText = () => {
        if (sent === commands.length) finish(undefined);
        return commands[sent++]?.text;
      };
      const submit = (next: Statement) =>
        void (part = part.then(() => this.perform(next, (error) => error && finish(error))));
      if (!statement.split(nextText, submit))
        reject(refusedError(this.shared.poolKey, CANNOT_ANSWER));
    });
  }

  private async control(command: Command, statement: Statement): Promise<string> {
    const { kind, readOnly, chains } = command;
    const { transaction } = this;
    if (kind === 'commit' || kind === 'rollback') {
      const isCommit = kind === 'commit' && !transaction?.hasFailed;
      await (isCommit ? this.commit(statement) : this.rollback(statement));
      if (chains && transaction)
        this.transaction = this.newTransaction(statement, transaction.terms.isReadOnly);
      return isCommit ? 'COMMIT' : 'ROLLBACK';
    }
    if (kind !== 'rollbackTo') this.assertUsable();
    if (kind === 'begin') {
      if (!this.shared.host.isStrict) await this.commit(statement);
      this.transaction ??= this.newTransaction(statement, readOnly ?? this.isNextReadOnly);
      this.isNextReadOnly = false;
      return /^\s*start/i.test(command.text) ? 'START' : 'BEGIN';
    }
    if (kind === 'setModes') {
      if (readOnly !== undefined) transaction?.setReadOnly(readOnly);
      if (!transaction && !this.shared.host.isStrict) this.isNextReadOnly = !!readOnly;
      return 'SET';
    }
    if (transaction) await this.inTurn(statement, () => this.savepoint(command, transaction));
    else this.object(kind === 'savepoint' ? 'noTransaction' : 'noSavepoint', command.operand);
    return kind === 'rollbackTo' ? 'ROLLBACK' : kind.toUpperCase();
  }

  private async savepoint({ kind, operand }: Command, transaction: VirtualTransaction) {
    const { savepoints } = this.shared;
    await this.enter();
    if (kind === 'savepoint') return savepoints.push(transaction, operand);
    const savepoint = savepoints.find(transaction, operand);
    if (!savepoint) return this.object('noSavepoint', operand);
    if (kind === 'release') {
      transaction.setReadOnly(savepoint.terms.isReadOnly);
      return savepoints.release(savepoint);
    }
    transaction.resume(savepoint.terms);
    return savepoints.rollBackTo(savepoint);
  }

  /** A transaction takes its savepoint at its first statement, and until then holds nobody up. */
  private async enter(): Promise<void> {
    const { transaction, shared } = this;
    this.assertIntact(transaction);
    if (!transaction || shared.savepoints.find(transaction)) return;
    await shared.savepoints.push(transaction);
    const text = shared.host.deferConstraints;
    if (text && !shared.savepoints.hasOthersThan(transaction)) await shared.run(text);
  }

  private async commit(statement: Statement): Promise<void> {
    const { transaction } = this;
    const { savepoints } = this.shared;
    if (!transaction) return;
    try {
      this.assertIntact(transaction);
      if (savepoints.find(transaction)) {
        await this.inTurn(statement, async () => {
          this.assertIntact(transaction);
          await this.checkConstraints(transaction);
          await savepoints.release(savepoints.find(transaction)!);
        });
      }
    } catch (error) {
      await this.rollback(undefined);
      throw error;
    }
    transaction.end('committed');
    this.transaction = undefined;
  }

  /** Inside another's transaction this would check that one's too, so it is left to its commit. */
  private async checkConstraints(transaction: VirtualTransaction): Promise<void> {
    const { shared } = this;
    const text = shared.host.checkConstraints;
    if (!text || shared.savepoints.hasOthersThan(transaction)) return;
    let violation: unknown;
    const check = new OwnStatement(text, undefined, noop);
    await shared.send(
      transaction.connection,
      check,
      this.termsOf(transaction),
      (error) => (violation = error),
    );
    if (violation) throw violation;
  }

  private async rollback(statement: Statement | undefined): Promise<void> {
    const { transaction, shared } = this;
    const { savepoints } = shared;
    if (!transaction) return;
    if (savepoints.find(transaction)) {
      await this.inTurn(statement, async () => {
        const savepoint = savepoints.find(transaction);
        if (!savepoint) return;
        await savepoints.rollBackTo(savepoint);
        await savepoints.release(savepoint);
        // One that committed beneath this has not been checked yet.
        if (savepoint.depth > 0)
          await this.checkConstraints(transaction).catch((error) => shared.lose(error));
      });
    }
    transaction.end('rolledBack');
    this.transaction = undefined;
  }

  private inTurn(statement: Statement | undefined, task: () => Promise<void>): Promise<void> {
    this.shared.assertOpen();
    if (statement?.isCancelled) throw this.shared.interruptionOf(statement);
    return this.shared.turns.take({ connection: this.connection.object, statement }, task);
  }

  private newTransaction({ context }: Statement, isReadOnly: boolean): VirtualTransaction {
    return new VirtualTransaction(this.connection.object, context, isReadOnly);
  }

  private termsOf({ terms }: VirtualTransaction) {
    return { ...terms, settings: [...this.settings, ...terms.settings] };
  }

  private noteFailure(): void {
    if (this.shared.host.isStrict) this.transaction?.fail();
  }

  private assertUsable(): void {
    this.assertIntact(this.transaction);
    if (this.transaction?.hasFailed) this.object('transactionFailed');
  }

  private assertIntact(transaction: VirtualTransaction | undefined): void {
    const other = transaction?.undoneBy;
    if (other) throw refusedError(this.shared.poolKey, undoneBy(other.name));
  }

  private object(objection: Objection, savepoint?: string): void {
    const error = this.shared.host.errorFor(objection, savepoint);
    if (error) throw error;
  }

  private closedError(): Error {
    const { name } = this.shared.poolKey.pool;
    return new PoolError('LEASE_ENDED', name, 'This connection has been closed.');
  }
}

/** Outside any promise, so that what follows a reply runs in its usual order, and a throw is uncaught. */
function asIfFromSocket(deliver: () => void): Promise<void> {
  return new Promise((resolve) => process.nextTick(() => (resolve(), deliver())));
}
