import { once } from 'node:events';
import net from 'node:net';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import { buildSample } from './build-sample.js';
import { SampleProcess } from './sample-process.js';

const build = buildSample();
let sample: SampleProcess;

const cpuHealth = async () => (await sample.get('/health')).body.details.cpu;
const untilOneIsLent = () => until(async () => expect((await cpuHealth()).numActive).toBe(1));

describe('the sample, with no server', () => {
  beforeAll(async () => {
    sample = new SampleProcess(build, { HOST: '', DATABASE_URL: ' ', REDIS_URL: '' });
    await sample.listening();
  });
  afterAll(() => sample.stop());

  it('listens on loopback', () => {
    expect(new URL(sample.url).hostname).toBe('127.0.0.1');
  });

  it('is healthy, with the pool of threads alone', async () => {
    const { status, body } = await sample.get('/health');

    expect(status).toBe(200);
    expect(body.details).toEqual({ cpu: expect.objectContaining({ status: 'up' }) });
    expect((await sample.get('/accounts')).status).toBe(404);
  });

  it('gives each of more callers than threads its own answer', async () => {
    const check = async (password: string) => {
      const { hash } = (await sample.post('/passwords/hash', { password })).body;
      const right = await sample.post('/passwords/verify', { password, hash });
      const wrong = await sample.post('/passwords/verify', { password: 'guess', hash });
      return [right.body.matches, wrong.body.matches];
    };

    const results = await Promise.all(Array.from({ length: 10 }, (_, n) => check(`secret ${n}`)));

    expect(results).toEqual(Array.from({ length: 10 }, () => [true, false]));
  });

  it.each([
    ['/passwords/hash', {}, 'password'],
    ['/passwords/hash', [], 'password'],
    ['/passwords/hash', { password: 7 }, 'password'],
    ['/passwords/verify', { password: 'secret', hash: 'a:b' }, 'hash'],
  ])('refuses %s with %j', async (path, body, field) => {
    expect(await sample.post(path, body)).toMatchObject({
      status: 400,
      body: { message: [expect.stringContaining(field)] },
    });
  });

  it('serves others while a route hangs, then reclaims its thread and names the route', async () => {
    const hung = sample.get('/passwords/hang');
    await untilOneIsLent();
    expect((await sample.post('/passwords/hash', { password: 'meanwhile' })).status).toBe(201);

    expect(await hung).toMatchObject({
      status: 500,
      body: { error: 'Reclaimed', message: expect.stringContaining('terminated it and freed') },
    });
    await until(() =>
      expect(sample.log).toMatch(/"cpu" reclaimed an abandoned object: .*GET \/passwords\/hang/),
    );
    expect(await cpuHealth()).toMatchObject({ status: 'up', numActive: 0 });
    expect(await sample.metric('nestjs_pool_object_abandoned_total', 'cpu')).toBe(1);
    expect((await sample.post('/passwords/hash', { password: 'after' })).status).toBe(201);
  }, 60_000);

  it('leaves time to revoke the thread on the page, and then says that it was revoked', async () => {
    const state = async () => (await sample.get('/pools/state')).body;
    const hung = sample.get('/passwords/hang');
    await until(
      async () => expect((await state()).pools[0].holders[0].heldMillis).toBeGreaterThan(5000),
      20_000,
    );

    const { replica, pools } = await state();
    const query = `replica=${replica.id}&pool=0&action=revoke&lease=${pools[0].holders[0].id}`;
    await fetch(`${sample.url}/pools/changes?${query}`, {
      method: 'POST',
      headers: { origin: sample.url },
    });

    const { body } = await hung;
    expect(body).toMatchObject({ error: 'Revoked', message: expect.stringContaining('revoked') });
    expect(body.message).not.toMatch(/reclaimed|unreturned/);
  });

  it("serves the library's admin page, and its own figures at /dashboard", async () => {
    expect((await sample.get('/')).body).toContain('<iframe src="pools"');
    expect((await sample.get('/pools/state')).body.pools).toMatchObject([{ name: 'cpu' }]);
    expect((await sample.get('/dashboard')).body).toMatchObject({
      pools: [{ name: 'cpu', maxTotal: 4, stats: { numActive: 0 }, holders: [] }],
      leaks: expect.any(Array),
      isUnderLoad: false,
    });
  });

  it('shows a borrow to Prometheus', async () => {
    const borrows = () => sample.metric('nestjs_pool_object_wait_time_count', 'cpu');
    await sample.post('/passwords/hash', { password: 'first' });
    const before = await borrows();

    await sample.post('/passwords/hash', { password: 'second' });

    expect(await borrows()).toBe(before + 1);
    expect(await sample.metric('nestjs_pool_object_limit', 'cpu')).toBe(4);
  });
});

describe('starting and stopping the sample', () => {
  afterEach(() => sample.stop());

  it('on SIGTERM answers the request in flight, hangs up on its clients and exits with 0', async () => {
    sample = await new SampleProcess(build).listening();
    const connect = () => net.connect(Number(new URL(sample.url).port), '127.0.0.1');
    const [silent, busy] = [connect().resume(), connect().setEncoding('utf8')];
    busy.write('GET /passwords/hang HTTP/1.1\r\nHost: sample\r\n\r\n');
    await untilOneIsLent();

    const exited = sample.stop('SIGTERM');
    const [answer] = await Promise.all([busy.toArray(), once(silent, 'close')]);

    expect(answer.join('')).toMatch(/^HTTP\/1.1 500 /);
    expect(await exited).toBe(0);
  });

  it.each([
    ['PORT', 'http'],
    ['PORT', '70000'],
    ['SAMPLE_NAMESPACE', 'a"; DROP'],
    ['DATABASE_URL', 'postgres://127.0.0.1/test?options=-csearch_path%3Dpublic'],
  ])('refuses %s=%s', async (name, value) => {
    sample = new SampleProcess(build, { [name]: value });

    expect(await sample.exited).toBe(1);
    expect(sample.log).toContain(`Error: ${name} must be`);
  });
});
