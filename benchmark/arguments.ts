import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CHARTED_SUITES } from './chart.js';
import { comparisons } from './comparisons.js';

const SUITES = [...new Set(comparisons.map(({ suite }) => suite))];

/** The variable that names a suite's server, or the built checkout that it compares with. */
const NEEDS: Record<string, string | undefined> = {
  postgres: 'DATABASE_URL',
  transactions: 'DATABASE_URL',
  replicas: 'DATABASE_URL',
  statements: 'DATABASE_URL',
  growth: 'DATABASE_URL',
  sandbox: 'DATABASE_URL',
  'mysql-sandbox': 'MYSQL_URL',
  budget: 'REDIS_URL',
  baseline: 'BASELINE',
};

export const USAGE = `Usage: npm run bench -- [suite...] [--sets 3] [--chart file.svg]
Suites: ${SUITES.join(', ')}. Those that need DATABASE_URL, MYSQL_URL, REDIS_URL or BASELINE are left out without it.`;

/** Throws on anything that would otherwise be found out only after minutes of measuring. */
export function readArguments(args: string[], env: NodeJS.ProcessEnv) {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      sets: { type: 'string', default: '3' },
      chart: { type: 'string' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  const available = SUITES.filter((suite) => !NEEDS[suite] || env[NEEDS[suite]]);
  const suites = positionals.length > 0 ? positionals : available;
  const sets = Number(values.sets);

  for (const suite of suites) {
    if (!SUITES.includes(suite)) throw new Error(`"${suite}" is not a suite.`);
    if (!available.includes(suite)) throw new Error(`The ${suite} suite needs ${NEEDS[suite]}.`);
  }
  if (suites.includes('baseline') && !existsSync(join(env.BASELINE!, 'dist/esm')))
    throw new Error('BASELINE must be the folder of a checkout that has been built.');
  if (!Number.isInteger(sets) || sets < 1) throw new Error('--sets takes a whole number above 0.');
  if (values.chart && !CHARTED_SUITES.some((suite) => suites.includes(suite))) {
    throw new Error(`--chart needs the suite ${CHARTED_SUITES.join(' or ')}.`);
  }
  return { ...values, suites, sets };
}
