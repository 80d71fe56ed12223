import { afterEach, beforeEach, expect, jest } from '@jest/globals';
import { openSandbox, type Sandbox } from 'nestjs-pool/testing';
import { type Driver, useDatabase } from '../integration/postgres-mysql.fixture.js';
import { useApps } from '../integration/sql-app.fixture.js';

export const ended = { code: 'SANDBOX_ENDED' };
export const refused = { code: 'SANDBOX_REFUSED' };

export const pause = (millis: number) => new Promise((resolve) => setTimeout(resolve, millis));

/** Gives the sandbox's warnings so far. */
export function useWarnings() {
  const warnings: string[] = [];
  let spy;
  beforeEach(() => {
    warnings.length = 0;
    spy = jest.spyOn(process, 'emitWarning').mockImplementation((text, options: any) => {
      if (options?.code === 'POOL_SANDBOX') warnings.push(String(text));
    });
  });
  afterEach(() => spy.mockRestore());
  return warnings;
}

/** Gives a suite apps in a sandbox. After each test, a second connection must find the table empty. */
export function useSandboxes(driver: Driver, url: string) {
  const sandboxes: Sandbox[] = [];
  afterEach(async () => {
    for (const sandbox of sandboxes.splice(0)) await sandbox.close().catch(() => {});
    expect(await server.ids()).toEqual([]);
  });
  const startApp = useApps(driver, () => server.proxy.url);
  const server = useDatabase(driver, url);

  async function open(pool, options?) {
    const sandbox = await openSandbox(pool, options);
    sandboxes.push(sandbox);
    return sandbox;
  }
  async function start(setup: Record<string, any> = {}) {
    const app = await startApp({ ...setup, config: { maxTotal: 4, ...setup.config } });
    return { ...app, sandbox: await open(app.pool) };
  }
  return { server, open, start, startApp };
}
