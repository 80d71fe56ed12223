// Copies lib/admin/page into a module, which reaches both builds and any bundle as files would not.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

const folder = new URL('../lib/admin/page/', import.meta.url);
const entries = readdirSync(folder)
  .filter((name) => /^\w[\w-]*\.(html|css|js)$/.test(name))
  .sort()
  .map((name) => `  ${JSON.stringify([name, readFileSync(new URL(name, folder), 'utf8')])},\n`);

writeFileSync(
  new URL('../http/page-files.ts', folder),
  '// Generated from lib/admin/page by scripts/embed-admin-page.mjs. Edit those files, and run it.\n' +
    '// prettier-ignore\n' +
    `export const PAGE_FILES: ReadonlyMap<string, string> = new Map([\n${entries.join('')}]);\n`,
);
