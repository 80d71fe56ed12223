import { expect, it } from '@jest/globals';
import { postgresFactory } from 'nestjs-pool/postgres';
import { ConnectionFactory, Gate } from '../nest/fakes.js';
import { ADAPTERS } from '../nest/start-app.js';
import { describeWithServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { useBrowser } from './browser.js';
import { FIND_FAINT_TEXT } from './contrast.js';
import { fakeBudget } from './fake-budget.js';
import { PAGE, startAdmin } from './start-admin.js';

describeWithServer('CHROMIUM_PATH', 'the admin page', (executablePath) => {
  const browser = useBrowser(executablePath);
  const region = (name: string) => browser.page.getByRole('region', { name, exact: true });
  const button = (name: string) => browser.page.getByRole('button', { name });
  const dialog = () => browser.page.getByRole('dialog');
  const confirm = (name: string) => dialog().getByRole('button', { name }).click();
  const status = (text: string) =>
    browser.page.getByRole('status').getByText(text, { exact: true }).waitFor();
  const eventually = (assertion: () => unknown) => until(assertion, 20_000);

  async function open(setup?: Parameters<typeof startAdmin>[1]) {
    const app = await startAdmin('Express', setup);
    await browser.page.goto(app.url + PAGE);
    await status('Live');
    return app;
  }

  it.each(ADAPTERS)(
    'works on %s over plain HTTP under helmet, asking only the app',
    async (adapter) => {
      const { page } = browser;
      const { url, db } = await startAdmin(adapter);
      const origin = url.replace('127.0.0.1', 'pools.test');
      const [answers, complaints] = [new Set<string>(), [] as string[]];
      page.on('response', (answer) =>
        answers.add(`${answer.status()} ${new URL(answer.url()).origin}`),
      );
      page.on('requestfailed', (request) => complaints.push(request.url()));
      page.on(
        'console',
        (message) => /Content.Security/i.test(message.text()) && complaints.push(message.text()),
      );

      await page.goto(origin + PAGE);
      await button('Pause').click();
      await confirm('Pause');

      await region('Trouble').getByText('db is paused.').waitFor();
      expect(db.paused).toBe(true);
      expect(await page.getByRole('banner').innerText()).toContain(`process ${process.pid}`);
      expect([[...answers], complaints]).toEqual([[`200 ${origin}`], []]);
    },
  );

  it('asks before a change, and shows why one is refused', async () => {
    const { db } = await open();

    await button('Pause').click();
    await confirm('Cancel');
    await button('Resize').click();
    await dialog().getByLabel('maxTotal').fill('0');
    await confirm('Resize');
    await dialog().getByText('maxTotal is "0"').waitFor();
    await dialog().getByLabel('maxTotal').fill('3');
    await confirm('Resize');

    await region('Pool db').getByText('of 3').waitFor();
    expect([db.paused, db.config.maxTotal]).toEqual([false, 3]);
  });

  it('keeps the focus through updates, and revokes the chosen lease by keyboard', async () => {
    const { page } = browser;
    const { db } = await open({ db: { config: { maxTotal: 3 } } });
    const [first, chosen] = [
      await db.borrow({ holder: 'first' }),
      await db.borrow({ holder: 'chosen' }),
    ];
    await button('Revoke the lease of chosen').focus();

    await first.release();
    const last = await db.borrow({ holder: 'last' });
    await button('Revoke the lease of last').waitFor();
    for (const key of ['Enter', 'Tab', 'Enter']) await page.keyboard.press(key);

    await eventually(() => expect(chosen.signal.aborted).toBe(true));
    expect(last.signal.aborted).toBe(false);
    await button('Revoke the lease of chosen').waitFor({ state: 'detached' });
    expect(await page.evaluate('document.activeElement.ariaLabel')).toBe('Holders');
  });

  it('keeps the focus near when a dialog is left after its lease has ended', async () => {
    const { page } = browser;
    const { db } = await open();
    const lease = await db.borrow({ holder: 'brief' });
    await button('Revoke the lease of brief').click();
    await lease.release();
    await page.getByText('Nothing is lent.').waitFor();

    await page.keyboard.press('Escape');

    await eventually(async () =>
      expect(await page.evaluate('document.activeElement.ariaLabel')).toBe('Holders'),
    );
  });

  it('says that a limit above maxTotal has no effect, and keeps saying so', async () => {
    const config = { maxTotal: 6, maxTotalPerKey: 3 };
    await open({
      pools: [{ name: 'tenants', factory: new ConnectionFactory(), keyed: true, config }],
    });

    await region('Pool tenants').getByRole('button', { name: 'Resize' }).click();
    await dialog().getByLabel('maxTotalPerKey').fill('20');
    await confirm('Resize');

    await browser.page
      .getByText('maxTotalPerKey has no effect, because maxTotal is lower')
      .waitFor();
    await region('Limits').getByText('No effect, as maxTotal is lower.').waitFor();
  });

  it("accounts for the fleet's permits, dates its figures, and calls no instance a replica", async () => {
    const budget = fakeBudget({ held: 2, members: [{ id: 'web-1', held: 2 }] });
    const { pools } = await open({
      pools: [{ name: 'shared', factory: new ConnectionFactory(), budget }],
    });
    await pools.get<any>('shared').use(() => {});
    await region('Fleet permits').getByText('4 not listed').waitFor();
    await region('Pool shared')
      .getByText(/95% of waits in the last \d+ seconds/)
      .waitFor();

    budget.set({ reachable: false, error: 'connect ECONNREFUSED', held: 0, members: [] });

    await region('Fleet permits').getByText('is not known: connect ECONNREFUSED').waitFor();
    expect(await region('Fleet permits').innerText()).not.toContain('No instance holds');
    await button('Pause').first().click();
    expect(await browser.page.locator('body').innerText()).not.toMatch(/replica/i);
  });

  it.each(['light', 'dark'] as const)(
    'has enough contrast in %s colours, live or not',
    async (colorScheme) => {
      const { page } = browser;
      await page.emulateMedia({ colorScheme });
      const [broken, paused] = ['broken', 'paused'].map((name) => ({
        name,
        factory: new ConnectionFactory(),
      }));
      broken.factory.failure = new Error('refused');
      const { pools, close } = await open({ pools: [broken, paused] });
      pools.get('paused').pause();
      for (const text of ['broken is down', 'paused is paused'])
        await page.getByText(text).waitFor();
      await button('Clear').first().click();

      const live: any = await page.evaluate(FIND_FAINT_TEXT);
      await close();
      await page.getByText('Not live').waitFor();
      const stale: any = await page.evaluate(FIND_FAINT_TEXT);

      expect([live.faint, stale.faint]).toEqual([[], []]);
      expect(live.seen).toBeGreaterThan(100);
    },
  );

  it('has no controls when it is read-only', async () => {
    const { db } = await open({ admin: { allowChanges: false } });
    await db.borrow({ holder: 'someone' });

    await region('Holders').getByText('someone').waitFor();
    expect(await browser.page.getByRole('button').count()).toBe(0);
  });

  it("keeps users' markup as text, and fits it on a phone", async () => {
    const { page } = browser;
    await page.setViewportSize({ width: 320, height: 640 });
    const markup = `<img src=x>${'w'.repeat(200)}`;
    const factory = new ConnectionFactory();
    const abandoned = { suspectTimeout: '100ms', logAbandoned: true };
    const { pools } = await open({ pools: [{ name: markup, factory, keyed: true, abandoned }] });
    await pools.get<any>(markup).borrow(markup, { holder: markup, group: markup });
    factory.failure = new Error(markup);
    await pools
      .get<any>(markup)
      .borrow('other')
      .catch(() => {});

    await region('Trouble').getByText('The last error was "<img src=x>').waitFor();
    await region('Trouble').getByText('may have leaked').click();
    for (const name of ['Holders', 'Busiest keys', 'Busiest groups']) {
      await region(name).getByText(markup).first().waitFor();
    }
    expect(await page.locator('img').count()).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(320);
  });

  it('is not live while the app hangs, and then leaves a gap in its charts', async () => {
    const { page } = browser;
    let hang = Promise.resolve(true);
    await open({ admin: { guards: [{ canActivate: () => hang }] } });
    const line = () => page.locator('.line.active').getAttribute('d');
    await eventually(async () => expect(await line()).toContain('L'));
    const pieces = async () => (await line())!.split('M').length;
    const before = await pieces();

    const gate = new Gate();
    hang = gate.opened.then(() => true);
    await status('Not live');
    expect(await region('Pool db').innerText()).not.toContain('Healthy');
    // The app shares this process, so this blocks its event loop.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2600);
    gate.open();

    await status('Live');
    await eventually(async () => expect(await pieces()).toBeGreaterThan(before));
  });

  it('shows only the new pools after a restart', async () => {
    const { url, close } = await open({
      pools: [{ name: 'old', factory: new ConnectionFactory() }],
    });
    const next = await startAdmin('Express', {
      pools: [{ name: 'new', factory: new ConnectionFactory() }],
    });

    await close();
    await status('Not live');
    const server = next.app.getHttpServer();
    server.close().listen(Number(new URL(url).port), '127.0.0.1');

    await region('Pool new').waitFor();
    expect(await region('Pool old').count()).toBe(0);
  });

  it('keeps to one instance behind a load balancer, and changes only that one', async () => {
    const { page } = browser;
    const shown = await open();
    const other = await startAdmin('Express', { db: { config: { maxTotal: 7 } } });
    let polls = 0;
    let changes = 0;
    await page.route(/\/(state|changes)/, async (route) => {
      const isOther = route.request().method() === 'POST' ? ++changes < 3 : ++polls % 2 === 1;
      const { url } = isOther ? other : shown;
      const target = route.request().url().replace(shown.url, url);
      await route.fulfill({
        response: await route.fetch({ url: target, headers: { origin: url } }),
      });
    });
    await page.getByLabel('Instance').waitFor();
    expect(await region('Pool db').innerText()).toContain('of 1');

    await button('Pause').click();
    await confirm('Pause');

    await eventually(() => expect(shown.db.paused).toBe(true));
    expect([other.db.paused, changes]).toEqual([false, 3]);
    await page.getByLabel('Instance').selectOption({ index: 1 });
    await region('Pool db').getByText('of 7').waitFor();
    await page.unrouteAll({ behavior: 'ignoreErrors' });
  });

  describeWithServer('DATABASE_URL', 'with PostgreSQL out of reach', (databaseUrl) => {
    it('says first that a plain and a keyed pool are down, and why', async () => {
      const proxy = await TcpProxy.start(databaseUrl);
      const { pools } = await open({
        pools: [
          { name: 'plain', factory: postgresFactory(proxy.url) },
          { name: 'keyed', factory: postgresFactory(() => proxy.url) },
        ],
      });
      await pools.get<any>('keyed').addObject('acme');
      await region('Trouble').getByText('No pool is in trouble.').waitFor();

      await proxy.close();

      await eventually(async () =>
        expect(await region('Trouble').getByRole('listitem').allInnerTexts()).toEqual([
          expect.stringMatching(/^plain is down\. It cannot make objects: .*ECONNREFUSED/),
          expect.stringMatching(
            /^keyed is down\. It cannot make objects for "acme": .*ECONNREFUSED/,
          ),
        ]),
      );
    });

    it('keeps a keyed pool down while the server is silent, and names no size', async () => {
      const proxy = await TcpProxy.start(databaseUrl);
      const config = { maxWaitMillis: 1000, createTimeoutMillis: 1000, hookTimeoutMillis: 30_000 };
      const { pools } = await open({
        pools: [{ name: 'keyed', factory: postgresFactory(() => proxy.url), config }],
      });
      const [pool, card] = [pools.get<any>('keyed'), region('Pool keyed')];
      await eventually(() => pool.addObject('acme'));

      proxy.blackHole();
      await card.getByText('Down', { exact: true }).waitFor();
      for (let count = 0; count < 5; count++) {
        await expect(pool.use('acme', (client: any) => client.query('SELECT 1'))).rejects.toThrow();
        expect(await card.innerText()).toMatch(/Down[^]*no size would cure[^]*They may not work/);
      }

      proxy.heal();
      await card.getByText('Down', { exact: true }).waitFor({ state: 'detached' });
      await proxy.close();
    });
  });
});
