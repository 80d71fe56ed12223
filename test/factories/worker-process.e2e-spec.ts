import { execFile } from 'node:child_process';
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect, it } from '@jest/globals';
import ts from 'typescript';

const scratch = mkdtempSync(join(tmpdir(), 'nestjs-pool-worker-'));
afterAll(() => rmSync(scratch, { recursive: true }));

const OPTIONS = {
  target: ts.ScriptTarget.ES2022,
  experimentalDecorators: true,
  useDefineForClassFields: false,
};

function compile(type, module) {
  const root = join(scratch, type);
  for (const folder of ['core', 'drivers/common', 'drivers/worker']) {
    const from = new URL(`../../lib/${folder}/`, import.meta.url);
    for (const file of readdirSync(from, { recursive: true, encoding: 'utf8' })) {
      if (!file.endsWith('.ts')) continue;
      const source = readFileSync(new URL(file, from), 'utf8');
      const target = join(root, folder, file.replace(/ts$/, 'js'));
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(target, ts.transpile(source, { ...OPTIONS, module }));
    }
  }
  symlinkSync(new URL('../../node_modules', import.meta.url), join(root, 'node_modules'));
  writeFileSync(join(root, 'package.json'), JSON.stringify({ type }));
  return root;
}

describe.each([
  ['module', ts.ModuleKind.ES2022],
  ['commonjs', ts.ModuleKind.CommonJS],
])('the worker factory, compiled as %s', (type, module) => {
  it('keeps a process alive for a call, and not for an idle thread', async () => {
    const tasks = new URL('./fixtures/tasks.mjs', import.meta.url).href;
    const script = `
      import('./drivers/worker/index.js').then(async ({ workerFactory }) => {
        const context = { signal: new AbortController().signal, invalidate() {} };
        const factory = workerFactory(${JSON.stringify(tasks)});
        const [used] = await Promise.all([factory.create(context), factory.create(context)]);
        console.log(await used.echo('answered'));
      });`;

    const { stdout } = await promisify(execFile)(
      process.execPath,
      [`--input-type=${type}`, '--eval', script],
      { cwd: compile(type, module), timeout: 20_000 },
    );
    expect(stdout).toBe('answered\n');
  });
});
