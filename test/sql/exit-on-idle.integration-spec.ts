import { expect, it, jest } from '@jest/globals';
import { mysql, postgres, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { describeWithServer } from '../support/servers.js';

/** Node lists only what keeps the process alive. */
const liveSockets = () =>
  process.getActiveResourcesInfo().filter((type) => type === 'TCPSocketWrap').length;

for (const driver of [postgres, mysql]) {
  describeWithServer(driver.variable, `allowExitOnIdle on ${driver.name}`, (url) => {
    const server = useDatabase(driver, url);

    async function poolWith(options, config?) {
      const pool = server.pool({ source: url, options, config });
      await pool.addObject();
      const lease = await pool.borrow();
      const whileLent = liveSockets();
      return { pool, lease, isKeptAlive: () => liveSockets() === whileLent };
    }

    it.each([
      [undefined, true],
      ['false', true],
      [true, false],
      [' TRUE ', false],
    ])('with %j, an idle connection keeps the process alive: %s', async (value, expected) => {
      const { pool, lease, isKeptAlive } = await poolWith({ allowExitOnIdle: value });
      await lease.release();
      expect(isKeptAlive()).toBe(expected);
      expect(await pool.use(isKeptAlive)).toBe(true);
    });

    it('holds the process for a statement that nobody awaited, and lets go after a test', async () => {
      const options = { allowExitOnIdle: true, resetQuery: 'SELECT 1' };
      const { pool, lease, isKeptAlive } = await poolWith(options, { testWhileIdle: true });
      void server.insert(lease.value, 1);
      const released = lease.release();
      expect(isKeptAlive()).toBe(true);
      await released;
      expect([isKeptAlive(), await server.ids()]).toEqual([false, [1]]);
      await pool.evict();
      expect([isKeptAlive(), pool.stats().numIdle]).toEqual([false, 1]);
    });

    it('is checked like any other option', () => {
      expect(() => driver.factory(url, { allowExitOnIdle: 'maybe' })).toThrow(/allowExitOnIdle/);
      expect(() => driver.factory(url, { allowExitOnIddle: true })).toThrow(/mean allowExitOnIdle/);
      const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
      driver.factory({ [driver.urlOption]: url, allowExitOnIdle: true });
      expect(warn.mock.calls).toEqual([
        [expect.stringMatching(/allowExitOnIdle.*second argument/)],
      ]);
      warn.mockRestore();
    });
  });
}
