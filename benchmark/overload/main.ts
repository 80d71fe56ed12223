import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { install } from '@sinonjs/fake-timers';
import { chartOf } from './chart.js';
import { CONTENDERS } from './contenders.js';
import { type Case, CASES } from './scenarios.js';
import { type Request, simulate } from './simulation.js';

const CHARTED = 'Twice capacity for 20 s';

const { chart } = parseArgs({ options: { chart: { type: 'string' } } }).values;
const names = Object.keys(CONTENDERS);
console.log(
  `| Case | Figure | ${names.join(' | ')} |\n| --- | --- |${' --: |'.repeat(names.length)}`,
);

for (const [title, scenario] of Object.entries<Case>(CASES)) {
  const figures: Record<string, number>[] = [];
  const series: [string, Request[]][] = [];
  for (const [name, contender] of Object.entries(CONTENDERS)) {
    const clock = install({
      toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'],
    });
    const outcome = await simulate(
      scenario,
      (backend) => contender(backend, scenario.config),
      () => clock.tick(1),
    );
    clock.uninstall();
    figures.push(scenario.figures(outcome));
    series.push([name, outcome.requests]);
  }
  for (const figure of Object.keys(figures[0]!)) {
    const cells = figures.map((each) =>
      each[figure]!.toLocaleString('en', { maximumFractionDigits: 1 }),
    );
    console.log(`| ${title} | ${figure} | ${cells.join(' | ')} |`);
  }
  if (chart && title === CHARTED) writeFileSync(chart, chartOf(title, scenario.seconds, series));
}
