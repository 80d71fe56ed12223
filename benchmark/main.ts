import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { chartOf } from './chart.js';
import { compare, type Outcome } from './compare.js';
import { comparisons } from './comparisons.js';
import { tableOf } from './table.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { sets: { type: 'string', default: '3' }, chart: { type: 'string' } },
});
const known = [...new Set(comparisons.map(({ suite }) => suite))];
const suites = new Set(positionals.length > 0 ? positionals : known);
const sets = Number(values.sets);

const unknown = positionals.find((suite) => !known.includes(suite));
if (unknown) throw new Error(`"${unknown}" is not a suite. The suites are ${known.join(', ')}.`);
if (!Number.isInteger(sets) || sets < 1) throw new Error('--sets takes a whole number above 0.');
if (!process.env.DATABASE_URL && suites.delete('postgres')) {
  console.warn('Leaving out postgres, which needs DATABASE_URL.');
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
const outcomes: Outcome[] = [];
for (const comparison of comparisons.filter(({ suite }) => suites.has(suite))) {
  const outcome = await compare(comparison, sets);
  outcomes.push(outcome);
  console.log(`\n${tableOf(outcome)}`);
}
if (values.chart) {
  const charted = outcomes.filter(({ suite }) => suite === 'engine' || suite === 'request');
  writeFileSync(values.chart, chartOf(charted));
}
