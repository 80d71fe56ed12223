import { describe, expect, it, jest } from '@jest/globals';
import { Transactional } from 'nestjs-pool';
import { gate, mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { useApps } from '../integration/sql-app.fixture.js';
import { describeWithServer } from '../support/servers.js';
import { aborted, fail, failure, ignore } from './sql.fixture.js';

const forbidden = { code: 'TRANSACTION_PROPAGATION' };

describe('the options of a transaction', () => {
  it.each([
    [{ noRollbackFor: [TypeError] }, /noRollbackFor/],
    [{ noRollbackFor: TypeError }, /noRollbackFor.*instanceof/],
    [{ noRollBackFor: () => true }, /Did you mean noRollbackFor/],
    [{ propagation: 'NOT_SUPPORTED', readOnly: true }, /readOnly needs a transaction/],
    [{ propagation: 'never', retries: 2 }, /retries needs a transaction/],
  ])('refuse %p', (options, message) => {
    expect(() => Transactional('db', options as any)).toThrow(message);
  });
});

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `propagation on ${driver.name}`, (url) => {
    const { insert, ids } = useDatabase(driver, url);
    const startApp = useApps(driver, () => url);
    const start = () => startApp({ config: { maxTotal: 2 } });

    it.each([
      ['supports', [1, 2], failure],
      ['notSupported', [1, 2], failure],
      ['never', [1, 2], failure],
      ['mandatory', [], forbidden],
    ])('of %s, outside a transaction, stores %j', async (propagation, stored, error) => {
      const { transact, orm } = await start();
      const work = (db) => Promise.all([insert(db, 1), insert(orm, 2)]).then(fail);
      await expect(transact(work, { propagation })).rejects.toMatchObject(error);
      expect(await ids()).toEqual(stored);
    });

    it.each([
      ['supports', [], failure],
      ['mandatory', [], failure],
      ['notSupported', [1, 2], failure],
      ['never', [], forbidden],
    ])('of %s, inside one that fails, stores %j', async (propagation, stored, error) => {
      const { transact, orm } = await start();
      const work = (db) => Promise.all([insert(db, 1), insert(orm, 2)]);
      const outer = () => insert(orm, 3).then(() => transact(work, { propagation }).then(fail));
      await expect(transact(outer)).rejects.toMatchObject(error);
      expect(await ids()).toEqual(stored);
    });

    it.each(['supports', 'mandatory'])('of %s dooms the transaction if it fails', async (each) => {
      const { transact } = await start();
      const outer = () => transact(fail, { propagation: each }).catch(ignore);
      await expect(transact(outer)).rejects.toMatchObject(aborted);
    });

    it('of notSupported lets its callees begin a transaction, and runs hooks at once', async () => {
      const { transact, orm, pools } = await start();
      const hook = jest.fn();
      const apart = () => (pools.afterCommit('db', hook), transact(() => insert(orm, 1)));
      const outer = () => transact(apart, { propagation: 'notSupported' }).then(fail);
      await expect(transact(outer)).rejects.toBe(failure);
      expect([await ids(), hook.mock.calls.length]).toEqual([[1], 1]);
    });

    it('of never lets late work run after a rollback', async () => {
      const { transact, orm } = await start();
      const ended = gate();
      let late;
      await transact(() => {
        late = ended.opened.then(() => transact(() => insert(orm, 1), { propagation: 'never' }));
        throw failure;
      }).catch(ended.open);
      await late;
      expect(await ids()).toEqual([1]);
    });

    describe('with noRollbackFor', () => {
      const noRollbackFor = (error) => error === failure;

      it('commits and still rejects, once', async () => {
        const { transact, pools } = await start();
        const hook = jest.fn();
        const work = (db) => (pools.afterCommit('db', hook), insert(db, 1).then(fail));
        await expect(transact(work, { noRollbackFor, retries: 2 })).rejects.toBe(failure);
        expect([await ids(), hook.mock.calls.length]).toEqual([[1], 1]);
      });

      it.each(['required', 'nested'])('keeps the work of a %s call', async (propagation) => {
        const { transact } = await start();
        const work = (db) => insert(db, 1).then(fail);
        await transact(() => transact(work, { noRollbackFor, propagation }).catch(ignore));
        expect(await ids()).toEqual([1]);
      });

      it.each([
        ['says no', () => false],
        ['throws', () => JSON.parse('{')],
      ])('rolls back if it %s', async (_, test) => {
        const { transact } = await start();
        const work = (db) => insert(db, 1).then(fail);
        await expect(transact(work, { noRollbackFor: test })).rejects.toBe(failure);
        expect(await ids()).toEqual([]);
      });

      it('says so if the transaction could not commit', async () => {
        const { transact } = await start();
        const work = (db) => insert(db, 1).then(() => transact(fail));
        await expect(transact(work, { noRollbackFor })).rejects.toMatchObject(aborted);
        expect(await ids()).toEqual([]);
      });
    });
  });
}
