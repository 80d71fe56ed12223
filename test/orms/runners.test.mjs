import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { it } from 'node:test';
import { createDatabase, postgres } from './support/servers.mjs';

const ofJson = (output) =>
  JSON.parse(output).testResults[0].assertionResults.map(({ title, status }) => [
    title,
    status === 'passed',
  ]);
const ofTap = (output) =>
  Array.from(output.matchAll(/^(not )?ok \d+ - (?:.* > )?(.*?)(?: #.*)?$/gm), ([, not, title]) => [
    title,
    !not,
  ]);

const jestConfig = JSON.stringify({ testMatch: ['**/runners/with-jest.mjs'], transform: {} });
const RUNNERS = {
  jest: [
    [
      '--experimental-vm-modules',
      '../../node_modules/jest/bin/jest.js',
      '--json',
      '--config',
      jestConfig,
    ],
    ofJson,
  ],
  vitest: [
    [
      'node_modules/vitest/vitest.mjs',
      'run',
      '--reporter=tap-flat',
      '--config',
      'runners/vitest.config.mjs',
    ],
    ofTap,
  ],
  'node:test': [['--test-reporter=tap', 'runners/with-node.mjs'], ofTap],
};

for (const [name, [args, read]] of Object.entries(RUNNERS)) {
  void it(`stores nothing of tests that pass, throw or time out under ${name}`, async () => {
    const database = await createDatabase(postgres);
    const env = { ...process.env, DATABASE_URL: database.url, NODE_TEST_CONTEXT: undefined };
    const options = { cwd: import.meta.dirname, env, timeout: 120_000 };
    try {
      const [output, errors] = await new Promise((resolve) =>
        execFile(process.execPath, args, options, (_, ...streams) => resolve(streams)),
      );
      const expected = [
        ['writes', true],
        ['throws', false],
        ['follows one that threw', true],
        ['times out', false],
        ['follows one that timed out', true],
      ];
      assert.deepEqual(read(output), expected, output + errors);
      assert.deepEqual(await database.ids(), [9]);
    } finally {
      await database.drop();
    }
  });
}
