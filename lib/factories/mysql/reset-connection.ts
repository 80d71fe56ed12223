import type { Connection } from 'mysql2/promise';
import { forgetLevels } from '../sql/transaction-level.js';
import { coreOf } from './core-connection.js';
import type { MysqlFactoryOptions } from './mysql-factory-options.interface.js';
import {
  isAutocommitting,
  isInTransaction,
  isStatusKnown,
  refreshStatus,
  restoreAutocommit,
  takeModes,
} from './session-status.js';

/** Readies a connection for its next borrower. A clean one costs no promise and no round trip. */
export function resetConnection(
  connection: Connection,
  options: MysqlFactoryOptions,
): Promise<void> | undefined {
  if (coreOf(connection).state !== 'authenticated')
    throw new Error('This connection has been closed.');

  forgetLevels(connection);
  const needsRollback = takeModes(connection) || !isClean(connection);
  const done = !needsRollback && !options.resetSession && !options.resetQuery;
  return done ? undefined : cleanUp(connection, needsRollback, options);
}

function isClean(connection: Connection): boolean {
  return isStatusKnown(connection) && !isInTransaction(connection) && isAutocommitting(connection);
}

async function cleanUp(
  connection: Connection,
  needsRollback: boolean,
  { resetSession, resetQuery }: MysqlFactoryOptions,
): Promise<void> {
  // First, because turning autocommit back on commits whatever is open.
  if (needsRollback) await refreshStatus(connection, 'ROLLBACK AND NO CHAIN NO RELEASE');
  if (resetSession) await connection.reset();
  if (resetQuery) await connection.query(resetQuery);
  await restoreAutocommit(connection);
}
