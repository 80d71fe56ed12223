import { describe, it } from '@jest/globals';

const NEEDS = {
  DATABASE_URL: 'the URL of a PostgreSQL server',
  MYSQL_URL: 'the URL of a MySQL or MariaDB server',
  REDIS_URL: 'the URL of a Redis server',
  PGBOUNCER_TRACKING: 'the path of PgBouncer 1.21 or later (see .ci/pgbouncer)',
  CHROMIUM_PATH: 'the path of Chromium',
};

/** A suite that needs a real server or browser. Without its variable the suite is skipped, or in CI fails. */
export function describeWithServer(
  variable: keyof typeof NEEDS,
  title: string,
  suite: (value: string) => void,
) {
  const value = process.env[variable];
  describe(title, () => {
    if (value) return suite(value);
    (process.env.CI ? it : it.skip)(`needs ${variable}`, () => {
      throw new Error(`Set ${variable} to ${NEEDS[variable]} on this machine.`);
    });
  });
}
