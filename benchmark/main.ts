import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { chartOf } from './chart.js';
import { compare, type Outcome } from './compare.js';
import { comparisons } from './comparisons.js';
import { tableOf } from './table.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '7' }, chart: { type: 'string' } },
});
const known = [...new Set(comparisons.map(({ suite }) => suite))];
const suites = new Set(positionals.length > 0 ? positionals : known);
const rounds = Number(values.rounds);

const unknown = positionals.find((suite) => !known.includes(suite));
if (unknown) throw new Error(`"${unknown}" is not a suite. The suites are ${known.join(', ')}.`);
if (!Number.isInteger(rounds) || rounds < 1)
  throw new Error('--rounds takes a whole number above 0.');
if (!process.env.DATABASE_URL && suites.delete('postgres')) {
  console.warn('Leaving out postgres, which needs DATABASE_URL.');
}

console.log(
  `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, medians of ${rounds} rounds`,
);
const outcomes: Outcome[] = [];
for (const comparison of comparisons.filter(({ suite }) => suites.has(suite))) {
  const outcome = await compare(comparison, rounds);
  outcomes.push(outcome);
  console.log(`\n${tableOf(outcome)}`);
}
if (values.chart) {
  const charted = outcomes.filter(({ suite }) => suite === 'engine' || suite === 'request');
  writeFileSync(values.chart, chartOf(charted));
}
