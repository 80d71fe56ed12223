import { createRequire } from 'node:module';

/** Whether these tests are the copy that `.ci/orms` runs on the packages of `older/`. */
export const IS_OLDER = createRequire(import.meta.url)('knex/package.json').version.startsWith(
  '3.1.',
);
