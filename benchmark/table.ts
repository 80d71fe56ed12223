import type { Outcome, Standing } from './compare.js';

export const rounded = (value: number) =>
  value.toLocaleString('en', { maximumSignificantDigits: 3 });

function columnsOf({ suite, standings }: Outcome) {
  const first = standings[0]!;
  const columns: [string, (standing: Standing) => string][] = [];
  if (first.bytes) columns.push(['Bytes', ({ bytes }) => rounded(bytes!)]);
  if (first.p99) columns.push(['p99, ms', ({ p99 }) => rounded(p99!)]);
  if (first.cpu) columns.push(['Our CPU, µs', ({ cpu }) => rounded(cpu!)]);
  if (first.serverCpu) columns.push(["Server's CPU, µs", ({ serverCpu }) => rounded(serverCpu!)]);
  if (!first.rate) return columns;
  if (suite === 'costs')
    return [['Nanoseconds', ({ rate }) => rounded(1e9 / rate!)]] as typeof columns;
  columns.unshift(['A second', ({ rate }) => rounded(rate!)]);
  columns.push([
    `${first.name} ÷ this (quartiles)`,
    ({ ratio }) => {
      const [low, median, high] = ratio?.map((each) => each.toFixed(2)) ?? [];
      return ratio ? `${median} (${low}–${high})` : '';
    },
  ]);
  return columns;
}

/** One comparison as Markdown. */
export function tableOf(outcome: Outcome): string {
  const columns = columnsOf(outcome);
  const rows = [
    [outcome.title, ...columns.map(([heading]) => heading)],
    ['---', ...columns.map(() => '--:')],
    ...outcome.standings.map((each) => [each.name, ...columns.map(([, cell]) => cell(each))]),
  ];
  return rows.map((row) => `| ${row.join(' | ')} |`).join('\n');
}
