import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, afterEach, beforeAll, expect, it } from '@jest/globals';
import { GenericObjectPool } from 'nestjs-pool/core';
import type { Page } from 'playwright-core';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { pageFactory } from './playwright.fixture.js';

const read = (path) => readFileSync(new URL(path, import.meta.url), 'utf8');

it('the Playwright recipe in the docs is the one tested here', () => {
  expect(read('../../docs/playwright.md')).toContain(read('./playwright.fixture.ts'));
});

describeWithServer('CHROMIUM_PATH', 'a pool of pages', (executablePath) => {
  const args = ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
  const server = http.createServer((_, res) => res.end('site'));
  let site: string;
  let pool: GenericObjectPool<Page>;

  function open(config = {}, path = executablePath) {
    const factory = pageFactory({ executablePath: path, args });
    pool = new GenericObjectPool(factory, { maxTotal: 1, hookTimeoutMillis: '20s', ...config });
  }

  const browserOf = (page) => page.context().browser();
  const onSite = (script: string) =>
    pool.use((page) => page.goto(site).then(() => page.evaluate(script)));
  const leaveTraces = () => onSite('document.cookie = "user=alice"; localStorage.user = "alice"');
  const findTraces = () => onSite('[document.cookie, localStorage.getItem("user")]');

  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    site = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  });
  afterEach(() => pool.close({ timeoutMillis: 0 }));
  afterAll(() => new Promise((resolve) => server.close(resolve)));

  it('prints six PDFs on two pages of one browser, which closes with the pool', async () => {
    open({ maxTotal: 2, testOnBorrow: true });
    const browsers = new Set<any>();
    const print = async (page: Page) => {
      browsers.add(browserOf(page));
      await page.setContent('<h1>Invoice</h1>');
      return (await page.pdf()).toString('latin1', 0, 5);
    };

    const headers = await Promise.all(Array.from({ length: 6 }, () => pool.use(print)));
    expect(headers).toEqual(Array(6).fill('%PDF-'));
    expect(pool.stats().createdCount).toBe(2);
    await pool.close();
    expect([...browsers].map((browser) => browser.isConnected())).toEqual([false]);
  });

  it('clears cookies on return, but not local storage', async () => {
    open();
    await leaveTraces();
    expect(await findTraces()).toEqual(['', 'alice']);
  });

  it('leaves nothing for the next borrower with maxUses: 1', async () => {
    open({ maxTotal: 2, minIdle: 2, maxUses: 1 });
    await leaveTraces();
    expect(await findTraces()).toEqual(['', null]);
  });

  it('reclaims a page that is stuck in a script', async () => {
    open();
    const stuck = (await pool.borrow()).value.evaluate('for (;;);');

    pool.setAbandonedConfig({ removeAbandonedOnMaintenance: true, removeAbandonedTimeout: 1 });
    await expect(stuck).rejects.toThrow('closed');
    pool.setAbandonedConfig(null);
    expect(await onSite('1 + 1')).toBe(2);
  });

  it('launches a new browser when the old one is killed', async () => {
    open({ maxTotal: 2, initialSize: 2 });
    await pool.preparePool();
    const session = await (await pool.use(browserOf)).newBrowserCDPSession();
    const { processInfo } = await session.send('SystemInfo.getProcessInfo');

    process.kill(processInfo.find(({ type }) => type === 'browser').id, 'SIGKILL');
    await until(() => expect(pool.stats()).toMatchObject({ numIdle: 0, destroyedCount: 2 }));
    expect(await onSite('1 + 1')).toBe(2);
  });

  it('fails the borrow when there is no browser to launch', async () => {
    open({}, `${executablePath}-missing`);
    await expect(pool.borrow()).rejects.toMatchObject({
      code: 'POOL_CREATE_FAILED',
      cause: { message: expect.stringContaining("executable doesn't exist") },
    });
  });
});
