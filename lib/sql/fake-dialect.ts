import { DONE, noop } from '../core/utils/promises.js';
import type { SqlDialect } from './driver-connection.js';

interface Fake {
  query(text: string): Promise<unknown>;
  getTransactionStatus?(): string;
}

/**
 * Lets transactions run on a test's fake. Calls join and `afterCommit()` works. Only a fake that keeps
 * a status, as pg's client does, is sent `START TRANSACTION` and the like.
 */
export const fakeDialect: SqlDialect = {
  attach(object) {
    const fake = object as Fake;
    const execute = (text: string) => ('getTransactionStatus' in fake ? fake.query(text) : DONE);
    return {
      object,
      sender: undefined,
      defersBegin: false,
      parse: () => undefined,
      beginStatements: () => ['START TRANSACTION'],
      execute,
      commit: async () => (await execute('COMMIT'), true),
      rollback: async () => execute('ROLLBACK'),
      inTransaction: async () => (fake.getTransactionStatus?.() ?? 'I') !== 'I',
      isolation: async () => 'read committed',
      isRefusal: () => true,
      isConflict: () => false,
      close: noop,
    };
  },
};
