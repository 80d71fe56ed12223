import { afterAll, afterEach, beforeAll, beforeEach, expect, jest } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';

jest.setTimeout(60_000);

/** Gives each test a page that can reach only loopback, and fails the test if a script throws. */
export function useBrowser(executablePath: string) {
  let browser: Browser;
  const current = { page: undefined as unknown as Page, errors: [] as string[] };

  beforeAll(async () => {
    // A browser trusts 127.0.0.1 as it does HTTPS. pools.test is the same server, without that trust.
    const rules = 'MAP pools.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1';
    const args = ['--disable-quic', '--no-proxy-server', `--host-resolver-rules=${rules}`];
    browser = await chromium.launch({ executablePath, args });
  }, 60_000);
  beforeEach(async () => {
    current.page = await browser.newPage();
    current.page.setDefaultTimeout(20_000);
    current.errors = [];
    current.page.on('pageerror', ({ message }) => current.errors.push(message));
  });
  afterEach(async () => {
    await current.page?.close();
    expect(current.errors).toEqual([]);
  });
  afterAll(() => browser?.close());

  return current;
}
