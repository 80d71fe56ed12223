import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { useBrowser } from '../admin/browser.js';
import { describeWithServer } from '../support/servers.js';
import { until } from '../support/until.js';
import { buildSample } from './build-sample.js';
import { SampleProcess } from './sample-process.js';

describeWithServer('CHROMIUM_PATH', "the sample's page", (executablePath) => {
  const build = buildSample();
  const browser = useBrowser(executablePath);
  let sample: SampleProcess;

  const admin = () => browser.page.frameLocator('iframe');
  const holders = () => admin().getByRole('region', { name: 'Holders' }).getByRole('listitem');
  const press = (name: string) => browser.page.getByRole('button', { name }).click();

  beforeEach(async () => {
    sample = new SampleProcess(build);
    await sample.listening();
    await browser.page.goto(sample.url);
  });
  afterEach(() => sample?.stop());

  it('shows a leak growing old, then its report at the top', async () => {
    await admin().getByText('No pool is in trouble.').waitFor();

    await press('Cause a leak');

    await holders().getByText('GET /passwords/hang').waitFor();
    const trouble = admin().getByRole('region', { name: 'Trouble' });
    await trouble
      .getByText('GET /passwords/hang had its object reclaimed in cpu')
      .waitFor({ timeout: 40_000 });
    await trouble.locator('summary').click();
    expect(await trouble.locator('pre').first().innerText()).toMatch(
      /^at PasswordsController\.hang \(.*passwords\.controller\.js:/,
    );
  });

  it('lists the holders under load, lets the app stop, and says that it has gone', async () => {
    await admin().getByText('Nothing is lent.').waitFor();
    await press('Send load');
    await until(async () => {
      expect(await holders().allInnerTexts()).toEqual(
        Array(4).fill(expect.stringMatching(/^POST \/passwords\/hash\s+[\d.]+ m?s/)),
      );
    }, 15_000);

    expect(await sample.stop('SIGTERM')).toBe(0);

    await admin().getByText('The app cannot be reached.').waitFor();
    expect(await admin().getByRole('status').innerText()).toBe('Not live');
  });
});
