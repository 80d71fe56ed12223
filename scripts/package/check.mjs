// Installs the package as its users do, into apps outside the checkout. To run a part:
// node --test-name-pattern=nest10 scripts/package/check.mjs
import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, beforeEach, describe, it } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { entryPoints, manifest } from '../entry-points.mjs';
import { CHECKOUT, install, lazy, run, Workspace } from './workspace.mjs';

const OPTIONAL_PEERS = Object.keys(manifest.peerDependenciesMeta);
const DRIVERS = ['pg', 'mysql2', 'ioredis', 'undici'];
const ALL_CONNECTED = Object.fromEntries(DRIVERS.map((driver) => [driver, 'connected']));
/** Node loads the ES build unless it is told that `require()` cannot, as is so under jest. */
const WITHOUT_ESM = ['--no-experimental-require-module'];

const workspace = new Workspace();
after(() => workspace.remove());
// The checks block, and the reporter needs a turn to print each result as it comes.
beforeEach(() => setImmediate());

/** Without the variable a check is skipped, or in CI fails. */
function needing(variable) {
  return { skip: !process.env[variable] && !process.env.CI && `needs ${variable}` };
}

function assertServes(app) {
  run(app, 'npm', 'run', 'build');
  assert.equal(run(app, 'node', 'dist/main.js'), '[[1,2],[3,4],5]');
}

function assertLoadsEverything(app, flags) {
  const exports = entryPoints.map(({ name }, i) => `export * as entry${i} from '${name}';`);
  writeFileSync(join(app, 'src/entry-points.ts'), exports.join('\n'));
  run(app, 'npm', 'run', 'build');
  run(app, 'node', ...flags, 'dist/entry-points.js');
  assert.deepEqual(JSON.parse(run(app, 'node', ...flags, 'try-factories.cjs')), ALL_CONNECTED);
}

function assertWorksBundled(app, bundler) {
  const folder = workspace.makeFolder(bundler);
  run(app, 'node_modules/.bin/tsc', '--project', 'bundle');
  run(app, 'node', 'bundle/bundle.cjs', bundler, folder);
  assert.deepEqual(JSON.parse(run(folder, 'node', 'factories.js')), ALL_CONNECTED);
  assert.deepEqual(JSON.parse(run(folder, 'node', 'main.js')), {
    isMinified: true,
    counts: [1, 2],
    transactions: [1, 1, 2],
    worker: 42,
    refused: 503,
    adminPage: true,
    adminState: true,
  });
}

void describe('the tarball', () => {
  void it('passes publint', () => {
    run(CHECKOUT, 'node_modules/.bin/publint', 'run', '--strict', workspace.tarball());
  });

  void it('has types for every way of resolving it', () => {
    run(CHECKOUT, 'node_modules/.bin/attw', workspace.tarball());
  });
});

void describe('a nest10-cjs app with old drivers', () => {
  const app = lazy(() => workspace.makeApp('nest10-cjs', workspace.tarball()));

  void it('installs it with no peer conflict', () => {
    run(app(), 'npm', 'ls', '--all');
  });

  void it('serves a pooled request, and its last shutdown hook', () => assertServes(app()));

  void it('compiles and loads every entry point and driver', () => {
    assertLoadsEverything(app(), []);
  });
});

for (const { kind, build, flags, bundlers } of [
  { kind: 'nest11-cjs', build: 'cjs', flags: WITHOUT_ESM, bundlers: ['esbuild', 'webpack'] },
  { kind: 'nest12-esm', build: 'esm', flags: [], bundlers: ['esbuild'] },
]) {
  void describe(`a ${kind} app`, () => {
    const app = lazy(() => workspace.makeApp(kind, workspace.tarball()));
    const appWithPeers = lazy(() => {
      const peers = OPTIONAL_PEERS.map((name) => (name === 'undici' ? 'undici@7' : name));
      install(app(), ...peers, ...bundlers, 'drizzle-orm');
      return app();
    });
    const node = (...args) => run(app(), 'node', ...flags, ...args);

    void it('serves a pooled request, and its last shutdown hook, with no optional peer', () => {
      const isPresent = (name) => existsSync(join(app(), 'node_modules', name));
      assert.deepEqual(OPTIONAL_PEERS.filter(isPresent), []);
      assertServes(app());
    });

    if (kind === 'nest11-cjs') {
      void it('passes its own jest test', () => void run(app(), 'npm', 'test'));
    }

    void it('gets the same classes from require() and import()', () => {
      const compare = `import('nestjs-pool').then(({ PoolModule }) =>
        console.log(PoolModule === require('nestjs-pool').PoolModule))`;
      assert.equal(run(app(), 'node', '-e', compare), 'true');
    });

    void it(`runs a worker thread from the ${build} build`, () => {
      assert.ok(node('-p', 'require.resolve("nestjs-pool/worker")').includes(join('dist', build)));
      assert.equal(node('try-worker.cjs'), '42');
    });

    void it('is told which driver to install', () => {
      const outcomes = JSON.parse(node('try-factories.cjs'));
      for (const driver of DRIVERS) assert.match(outcomes[driver], RegExp(`npm install ${driver}`));
    });

    void it('compiles and loads every entry point and driver once it has the peers', () => {
      assertLoadsEverything(appWithPeers(), flags);
    });

    void it('has its objects and results typed by PoolTypes, and compiles without it', () => {
      for (const project of ['types/declared', 'types/undeclared']) {
        run(appWithPeers(), 'node_modules/.bin/tsc', '--project', project);
      }
    });

    for (const bundler of bundlers) {
      void it(`works bundled and minified by ${bundler}`, needing('DATABASE_URL'), () => {
        assertWorksBundled(appWithPeers(), bundler);
      });
    }

    if (kind === 'nest12-esm') {
      void it('installs undici 8 beside it, and connects on Node 24', needing('NODE24'), () => {
        install(appWithPeers(), 'undici@8');
        const printed = run(app(), process.env.NODE24, 'try-factories.cjs');
        assert.deepEqual(JSON.parse(printed), ALL_CONNECTED);
      });
    }
  });
}

void describe('a git URL', () => {
  void it('is built as it is installed, and serves a pooled request', () => {
    assertServes(workspace.makeApp('nest12-esm', workspace.gitUrl()));
  });
});
