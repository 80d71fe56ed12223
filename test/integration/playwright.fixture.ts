import type { PooledObjectFactory } from 'nestjs-pool/core';
import { chromium, type Browser, type LaunchOptions, type Page } from 'playwright-core';

export function pageFactory(options: LaunchOptions = {}): PooledObjectFactory<Page> {
  let browser: Promise<Browser> | undefined;
  let pages = 0;

  function launch() {
    // Playwright's own signal handlers would close the browser before the pool has drained.
    const launching = chromium.launch({ ...options, handleSIGINT: false, handleSIGTERM: false });
    const forget = () => {
      if (browser === launching) browser = undefined;
    };
    launching.then((launched) => launched.on('disconnected', forget), forget);
    return launching;
  }

  // The browser closes with its last page, so closing the pool leaves no process behind.
  async function pageGone() {
    if (--pages > 0) return;
    const last = browser;
    browser = undefined;
    await (await last)?.close();
  }

  return {
    closeMethods: ['close'],

    async create({ invalidate }) {
      pages++;
      try {
        const page = await (await (browser ??= launch())).newPage();
        return page.on('crash', () => invalidate()).on('close', () => invalidate());
      } catch (error) {
        await pageGone();
        throw error;
      }
    },

    validate: (page) => page.evaluate(() => true),

    async passivate(page) {
      await page.unrouteAll({ behavior: 'ignoreErrors' });
      await page.goto('about:blank');
      await page.context().clearCookies();
    },

    destroy: (page) => page.context().close().finally(pageGone),
  };
}
