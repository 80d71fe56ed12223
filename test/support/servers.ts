import { describe, it } from '@jest/globals';

type ServerVariable = 'DATABASE_URL' | 'MYSQL_URL' | 'REDIS_URL';

/** A suite that needs a real server. Without its URL the suite is skipped, or in CI fails. */
export function describeWithServer(
  variable: ServerVariable,
  title: string,
  suite: (url: string) => void,
) {
  const url = process.env[variable];
  describe(title, () => {
    if (url) return suite(url);
    (process.env.CI ? it : it.skip)(`needs ${variable}`, () => {
      throw new Error(`Set ${variable} to a server on this machine.`);
    });
  });
}
