// Installs the package as its users do, into apps outside the checkout.
import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, beforeEach, describe, it } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { entryPoints, manifest } from '../entry-points.mjs';
import { CHECKOUT, install, run, Workspace } from './workspace.mjs';

const OPTIONAL_PEERS = Object.keys(manifest.peerDependenciesMeta);
const DRIVERS = ['pg', 'mysql2', 'ioredis', 'undici'];

/** Node loads the ES build unless it is told that `require()` cannot, as is so under jest. */
const APPS = [
  { kind: 'nest12-esm', build: 'esm', flags: [] },
  { kind: 'nest11-cjs', build: 'cjs', flags: ['--no-experimental-require-module'] },
];

const workspace = new Workspace();
after(() => workspace.remove());
let gitUrl, tarball;
before(() => {
  gitUrl = workspace.makeGitUrl();
  tarball = workspace.makeTarball();
});
// The checks block, and the reporter needs a turn to print each result as it comes.
beforeEach(() => setImmediate());

function assertServes(kind, app) {
  run(app, 'npm', 'run', 'build');
  assert.equal(run(app, 'node', 'dist/main.js'), '[[1,2],[3,4]]');
  if (kind === 'nest11-cjs') run(app, 'npm', 'test');
}

void describe('the tarball', () => {
  void it('passes publint', () => {
    run(CHECKOUT, 'node_modules/.bin/publint', 'run', '--strict', tarball);
  });

  void it('has types for every way of resolving it', () => {
    run(CHECKOUT, 'node_modules/.bin/attw', tarball);
  });
});

for (const { kind, build, flags } of APPS) {
  void describe(`a ${kind} app`, () => {
    let app;
    const node = (...args) => run(app, 'node', ...flags, ...args);
    before(() => void (app = workspace.makeApp(kind, tarball)));

    void it('compiles and serves a pooled request with no optional peer', () => {
      const present = OPTIONAL_PEERS.filter((name) => existsSync(join(app, 'node_modules', name)));
      assert.deepEqual(present, []);
      assertServes(kind, app);
    });

    void it('gets the same classes from require() and import()', () => {
      const compare = `import('nestjs-pool').then(({ PoolModule }) =>
        console.log(PoolModule === require('nestjs-pool').PoolModule))`;
      assert.equal(run(app, 'node', '-e', compare), 'true');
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
      install(app, ...OPTIONAL_PEERS.map((name) => `${name}@${manifest.peerDependencies[name]}`));
      const exports = entryPoints.map(({ name }, i) => `export * as entry${i} from '${name}';`);
      writeFileSync(join(app, 'src/entry-points.ts'), exports.join('\n'));
      run(app, 'npm', 'run', 'build');
      node('dist/entry-points.js');
      const outcomes = JSON.parse(node('try-factories.cjs'));
      for (const driver of DRIVERS) assert.equal(outcomes[driver], 'connected');
    });

    void it('serves a pooled request when installed from a git URL', () => {
      assertServes(kind, workspace.makeApp(kind, gitUrl));
    });
  });
}
