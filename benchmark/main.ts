import { execSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { readArguments, USAGE } from './arguments.js';
import { chartOf } from './chart.js';
import { compare, type Outcome } from './compare.js';
import { comparisons } from './comparisons.js';
import { tableOf } from './table.js';

function argumentsOrExit() {
  try {
    return readArguments(process.argv.slice(2), process.env);
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(1);
  }
}

const { suites, sets, chart, help } = argumentsOrExit();
if (help) {
  console.log(USAGE);
  process.exit();
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
console.log(`Suites: ${suites.join(', ')}`);
if (suites.includes('statements')) {
  const cwd = new URL('../orms', import.meta.url);
  const run = (script: string) => execSync(`npm run --silent ${script}`, { cwd });
  run('set-up');
  process.on('exit', () => run('tear-down'));
}
const outcomes: Outcome[] = [];
for (const comparison of comparisons.filter(({ suite }) => suites.includes(suite))) {
  const outcome = await compare(comparison, sets);
  outcomes.push(outcome);
  console.log(`\n${tableOf(outcome)}`);
}
if (chart) writeFileSync(chart, chartOf(outcomes));
