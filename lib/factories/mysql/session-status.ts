import type { Connection } from 'mysql2/promise';
import { coreOf, type CoreConnection } from './core-connection.js';

const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;

/** What the driver's flags do not show. */
interface Watch {
  /**
   * An error can end a transaction (a deadlock) or leave one open (a procedure that fails halfway),
   * and its reply does not say which.
   */
  sawError: boolean;
  /** `SET TRANSACTION` applies to the next transaction, which may be the next borrower's. */
  sawModes: boolean;
}

const watches = new WeakMap<CoreConnection, Watch>();

export function watchStatus(core: CoreConnection): void {
  const watch = { sawError: false, sawModes: false };
  const handlePacket = core.handlePacket.bind(core);
  core.handlePacket = (packet) => {
    if (packet?.isError()) watch.sawError = true;
    watch.sawModes ||= /^\s*SET\s+TRANSACTION\b/i.test(core._command?.sql ?? '');
    handlePacket(packet);
  };
  watches.set(core, watch);
}

export function isStatusKnown(connection: Connection): boolean {
  const core = coreOf(connection);
  return !core._command && watches.get(core)?.sawError === false;
}

/** Runs a statement whose reply brings the flags up to date. */
export async function refreshStatus(connection: Connection, sql: string): Promise<void> {
  await connection.query(sql);
  const core = coreOf(connection);
  const watch = watches.get(core);
  if (watch) watch.sawError = false;
}

/** Whether a rollback is owed for a `SET TRANSACTION`. Asking settles the debt. */
export function takeModes(connection: Connection): boolean {
  const watch = watches.get(coreOf(connection))!;
  const { sawModes } = watch;
  watch.sawModes = false;
  return sawModes;
}

export function isInTransaction(connection: Connection): boolean {
  return (coreOf(connection).serverStatus & IN_TRANSACTION) !== 0;
}

export function isAutocommitting(connection: Connection): boolean {
  return (coreOf(connection).serverStatus & AUTOCOMMIT) !== 0;
}

/** Without autocommit, a write outside `transaction()` would be rolled back on return. */
export async function restoreAutocommit(connection: Connection): Promise<void> {
  if (!isAutocommitting(connection)) await connection.query('SET autocommit = 1');
}

/** Whether a transaction is open once the statements sent so far have run. */
export async function inTransaction(connection: Connection): Promise<boolean> {
  if (!isStatusKnown(connection)) await refreshStatus(connection, 'DO 0');
  return isInTransaction(connection);
}
