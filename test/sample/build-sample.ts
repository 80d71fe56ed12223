import { execFile } from 'node:child_process';
import { copyFile, mkdir, mkdtemp, rename, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll } from '@jest/globals';

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/**
 * Compiles the library and the sample into a package of their own for the length of a suite, so that
 * the tests need no earlier build and disturb none. The sample finds the library through `exports`.
 */
export function buildSample(tsconfig = 'tsconfig.json') {
  const build = { root: '' };

  beforeAll(async () => {
    const root = (build.root = await mkdtemp(join(tmpdir(), 'nestjs-pool-sample-')));
    const tsc = inRepository('node_modules/typescript/bin/tsc');
    const args = [tsc, '--project', inRepository(tsconfig), '--noCheck', '--outDir', root];
    await promisify(execFile)(process.execPath, args);
    await mkdir(join(root, 'dist'));
    await rename(join(root, 'lib'), join(root, 'dist/esm'));
    await copyFile(inRepository('package.json'), join(root, 'package.json'));
    for (const path of ['node_modules', 'sample/public']) {
      await symlink(inRepository(path), join(root, path));
    }
  }, 120_000);
  afterAll(() => rm(build.root, { recursive: true }));

  return build;
}
