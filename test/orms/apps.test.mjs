import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { it } from 'node:test';
import { build } from 'esbuild';
import { useTenants } from './support/tenants.mjs';

const tenants = useTenants();
const compiled = (name) => `${import.meta.dirname}/dist/built/apps/${name}.app.js`;

/** One minified file, in a folder from which no package can be found. */
async function bundle(test, name) {
  const directory = mkdtempSync(join(tmpdir(), 'bundle-'));
  test.after(() => rmSync(directory, { recursive: true }));
  const outfile = join(directory, 'app.mjs');
  await build({
    entryPoints: [compiled(name)],
    outfile,
    bundle: true,
    minify: true,
    platform: 'node',
    format: 'esm',
    // Otherwise the root's paths would lead to the library's source.
    tsconfigRaw: {},
    external: ['@nestjs/microservices', '@nestjs/websockets', 'class-transformer', 'expo-sqlite'],
    banner: {
      js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
    },
    logLevel: 'error',
  });
  return outfile;
}

async function useShop(test, file) {
  const env = { DATABASE_URL: tenants.database.url, TENANT_ROLE: tenants.role };
  const child = fork(file, { env, execArgv: [] });
  test.after(() => child.kill('SIGKILL'));
  const exit = once(child, 'exit');
  const [url] = await Promise.race([once(child, 'message'), exit]);
  assert.equal(typeof url, 'string', 'The app did not start.');
  const send = (method, path, tenant = 'a') =>
    fetch(url + path, { method, headers: { tenant, connection: 'close' } });

  const ids = Array.from({ length: 20 }, (_, index) => 100 + index);
  const ownerOf = (id) => (id % 4 === 0 ? 'a' : "b'; --");
  const placed = await Promise.all(ids.map((id) => send('POST', `/orders/${id}`, ownerOf(id))));
  assert.deepEqual(
    placed.map(({ status }) => status),
    ids.map((id) => (id % 2 ? 409 : 201)),
  );

  const kept = ids.filter((id) => id % 2 === 0);
  const stored = (await tenants.database.ids()).filter((id) => Math.abs(id) >= 100);
  assert.deepEqual(new Set(stored), new Set(kept.flatMap((id) => [id, -id])));
  assert.deepEqual(new Set(await (await send('GET', '/confirmed')).json()), new Set(kept));

  const found = await Promise.all(
    kept.flatMap((id) =>
      ['a', "b'; --"].map(
        async (tenant) => (await (await send('GET', `/items/${id}`, tenant)).json()).found,
      ),
    ),
  );
  assert.deepEqual(
    found,
    kept.flatMap((id) => [id % 4 === 0, id % 4 !== 0]),
  );

  await send('POST', '/drought');
  for (const response of [await send('GET', '/items/1'), await send('POST', '/orders/200')]) {
    assert.deepEqual([response.status, response.headers.get('retry-after')], [503, '1']);
  }

  child.disconnect();
  assert.deepEqual(await exit, [0, null]);
}

const options = { timeout: 120_000 };
for (const name of ['typeorm', 'prisma', 'drizzle']) {
  void it(
    `a Nest app on ${name} serves tenants' orders, answers 503 and shuts down`,
    options,
    (test) => useShop(test, compiled(name)),
  );
  void it(`the app on ${name} does the same as a minified bundle`, options, async (test) =>
    useShop(test, await bundle(test, name)),
  );
}
