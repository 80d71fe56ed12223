import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';
import { until } from '../support/until.js';
import { buildSample } from './build-sample.js';
import { SampleProcess } from './sample-process.js';

const executablePath = process.env.CHROMIUM_PATH;

(executablePath || process.env.CI ? describe : describe.skip)("the sample's page", () => {
  const build = buildSample();
  let browser: Browser;
  let sample: SampleProcess;
  let page: Page;
  let errors: string[];

  const cpu = () => page.getByRole('region', { name: 'Pool cpu' });
  const figure = (field: string) => cpu().locator(`[data-field=${field}]`).innerText();
  const press = (name: string) => page.getByRole('button', { name }).click();
  const eventually = (assertion: () => unknown) => until(assertion, 15_000);

  /** Whether a chart has a line in the colour of that name. */
  const isDrawn = (chart: string, series: string) =>
    page.evaluate(`{
      const canvas = document.querySelector('.${chart} canvas');
      const aboveZero = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height / 2);
      const hex = getComputedStyle(document.body).getPropertyValue('--${series}');
      const [red, green, blue] = hex.match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
      new Uint32Array(aboveZero.data.buffer).includes((255 << 24 | blue << 16 | green << 8 | red) >>> 0);
    }`);

  beforeAll(async () => {
    if (!executablePath) throw new Error('Set CHROMIUM_PATH to a Chromium on this machine.');
    const args = ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
    browser = await chromium.launch({ executablePath, args });
  });
  beforeEach(async () => {
    page = await browser.newPage();
    errors = [];
    page.on('pageerror', ({ message }) => errors.push(message));
    sample = new SampleProcess(build);
    await sample.listening();
  });
  afterEach(async () => {
    await Promise.all([page?.close(), sample?.stop()]);
    expect(errors).toEqual([]);
  });
  afterAll(() => browser?.close());

  it('shows the pool at rest, with everything served by the app', async () => {
    const answers = new Set<string>();
    page.on('response', (answer) =>
      answers.add(`${answer.status()} ${new URL(answer.url()).origin}`),
    );
    page.on('console', (message) => errors.push(message.text()));

    await page.goto(sample.url);

    expect(await Promise.all(['active', 'idle', 'maxTotal'].map(figure))).toEqual(['0', '1', '4']);
    expect(await isDrawn('objects', 'waiting')).toBe(false);
    expect([...answers]).toEqual([`200 ${sample.url}`]);
  });

  it('charts a queue and its waits under load, and lists the holders', async () => {
    await page.goto(sample.url);

    await press('Send load');

    await eventually(async () => {
      expect(await cpu().getByRole('listitem').allInnerTexts()).toEqual(
        Array(4).fill(expect.stringMatching(/^POST \/passwords\/hash\s+[\d.]+ m?s$/)),
      );
      expect(await isDrawn('objects', 'waiting')).toBe(true);
      expect(await isDrawn('waits', 'wait')).toBe(true);
      expect(parseFloat(await figure('maxWait'))).toBeGreaterThan(0);
    });
    await eventually(async () => expect(await figure('active')).toBe('0'));
  });

  it('shows a leak growing old, then its report', async () => {
    await page.goto(sample.url);

    await press('Cause a leak');

    expect(await cpu().locator('.long').innerText()).toMatch(/^GET \/passwords\/hang\s+\d\.\d s$/);
    const reports = page.getByRole('region', { name: 'Leak reports' });
    await reports.getByText('Pool cpu reclaimed an object from GET /passwords/hang').click();
    expect(await reports.locator('pre').innerText()).toMatch(/^Borrowed\n\s+at /);
    expect([await figure('reclaimed'), await figure('active')]).toEqual(['1', '0']);
  });

  it('shows markup in names, keys and stacks as text', async () => {
    const markup = '<img src=x>';
    const [pool] = (await sample.get('/dashboard')).body.pools;
    const holder = { holder: markup, key: markup, heldMillis: 1 };
    const json = {
      pools: [{ ...pool, name: markup, holders: [holder] }],
      leaks: [{ ...holder, pool: markup, at: 0, borrowStack: markup }],
    };
    await page.route('**/dashboard', (route) => route.fulfill({ json }));

    await page.goto(sample.url);

    await eventually(async () => expect(await page.getByText(markup).count()).toBe(5));
    expect(await page.locator('img').count()).toBe(0);
  });

  it('lets the app stop under load, and says that it has gone', async () => {
    await page.goto(sample.url);
    await press('Send load');
    await cpu().getByRole('listitem').first().waitFor();

    expect(await sample.stop('SIGTERM')).toBe(0);

    await eventually(async () =>
      expect(await page.getByRole('status').innerText()).toBe('Disconnected'),
    );
  });
});
