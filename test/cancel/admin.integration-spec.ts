import { expect, it } from '@jest/globals';
import { postgresFactory } from 'nestjs-pool/postgres';
import { useBrowser } from '../admin/browser.js';
import { FIND_FAINT_TEXT } from '../admin/contrast.js';
import { PAGE, startAdmin } from '../admin/start-admin.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';

const MARKUP = '<img src=x onerror=alert(1)>';
const SLOW = `SELECT 'hidden' AS "${MARKUP}", pg_sleep(25) /* hidden */`;
const SHOWN = `SELECT ? AS "${MARKUP}", pg_sleep(?)`;

describeWithServer('DATABASE_URL', "a holder's statement", (url) => {
  /** The holder reports what became of its slow statement, and of the next one on the same lease. */
  async function start(admin = {}) {
    const app = await startAdmin('Express', { db: { factory: postgresFactory(url) }, admin });
    const work = async (db) => [
      await db.query(SLOW).catch(({ code }) => code),
      (await db.query('SELECT pg_backend_pid() AS id')).rows[0].id,
    ];
    const outcome = app.pools.run('db', work, { holder: 'Reports.build' }).catch(() => {});
    await until(() => expect(app.db.holders()[0].sql.statement).toBe(SHOWN));
    const [{ id, sql }] = app.db.holders();
    return { ...app, outcome, lease: id, serverId: sql.serverId };
  }

  it('is not cancelled unless changes are allowed', async () => {
    const { change, lease, db } = await start({ allowChanges: false });
    expect((await change({ action: 'cancel', lease })).status).toBe(403);
    expect(db.holders()[0].sql.state).toBe('running');
  });

  it('is not cancelled in place of the one that the operator saw', async () => {
    const { change, lease, db, logs } = await start();
    expect((await change({ action: 'cancel', lease, statement: 'SELECT ?' })).status).toBe(410);
    expect((await change({ action: 'cancel', lease: lease + 1 })).status).toBe(410);
    expect([db.holders()[0].sql.state, logs]).toEqual(['running', []]);
  });

  describeWithServer('CHROMIUM_PATH', 'on the admin page', (executablePath) => {
    const browser = useBrowser(executablePath);
    const holders = () => browser.page.getByRole('region', { name: 'Holders', exact: true });

    it('is shown as text, and can be cancelled without ending its lease', async () => {
      const { page } = browser;
      const { url: origin, db, logs, outcome, serverId } = await start();
      const causes: string[] = [];
      db.on('cancel', ({ cause }) => causes.push(cause));
      await page.goto(origin + PAGE);
      await holders().getByText(SHOWN).waitFor();
      expect(await holders().innerText()).toMatch(RegExp(`Running for .* server id ${serverId}`));
      expect(await page.evaluate(FIND_FAINT_TEXT)).toMatchObject({ faint: [] });

      await page.getByRole('button', { name: 'Cancel statement of Reports.build' }).click();
      await page.getByRole('dialog').getByText(SHOWN).waitFor();
      expect(await page.locator('img').count()).toBe(0);
      expect(await page.locator('body').innerText()).not.toContain('hidden');
      await page.getByRole('dialog').getByRole('button', { name: 'Stop' }).click();

      expect(await outcome).toEqual(['CALL_CANCELLED', serverId]);
      expect(causes).toEqual(['operator']);
      expect(logs).toEqual([expect.stringMatching(/had a statement cancelled.*on the admin page/)]);
      expect(logs[0]).not.toContain('hidden');
    });

    it('has no button on a read-only page', async () => {
      await browser.page.goto((await start({ allowChanges: false })).url + PAGE);
      await holders().getByText(SHOWN).waitFor();
      expect(await holders().getByRole('button').count()).toBe(0);
    });
  });
});
