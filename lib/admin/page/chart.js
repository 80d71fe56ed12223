import { h } from './dom.js';
import { duration } from './text.js';

/** Samples come every second. A longer pause is drawn as a gap, since nothing is known of it. */
const GAP_MILLIS = 2500;
const SPANS_MILLIS = [60_000, 120_000, 300_000];

/** The top of the scale: a round number whose half is whole. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  const steps = power === 1 ? [2, 4, 6, 8, 10] : [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10];
  return power * steps.find((step) => step * power >= value);
}

function splitAtGaps(rows) {
  const runs = [];
  rows.forEach((row, index) => {
    if (index === 0 || rows[index - 1][0] - row[0] > GAP_MILLIS) runs.push([]);
    runs.at(-1).push(row);
  });
  return runs;
}

/** Each of `rows` begins with its age when it was sent, which was `lateMillis` ago. */
export function chart({ title, about, rows, series, lateMillis, least, limit, format }) {
  const span = SPANS_MILLIS.find((each) => each >= (rows[0]?.[0] ?? 0)) ?? SPANS_MILLIS.at(-1);
  const values = series.flatMap(({ column }) => rows.map((row) => row[column]));
  const top = roundUp(Math.max(least, limit ?? 0, ...values));
  const x = ([age]) => (1000 * (1 - (age + lateMillis) / span)).toFixed(1);
  const y = (value) => (98 - (96 * value) / top).toFixed(1);
  const runs = splitAtGaps(rows);

  const draw = ({ name, column }) => {
    const line = (run) => `M${run.map((row) => `${x(row)},${y(row[column])}`).join('L')}`;
    const area = (run) => `${line(run)}V${y(0)}H${x(run[0])}Z`;
    return [
      h('path', { class: `area ${name}`, d: runs.map(area).join('') }),
      h('path', { class: `line ${name}`, d: runs.map(line).join('') }),
    ];
  };
  const rule = (value) => `M0,${y(value)}H1000`;
  const legend = series
    .toReversed()
    .map(({ name }) => h('span', { class: `swatch ${name}` }, name));

  return h(
    'figure',
    { class: 'chart' },
    h(
      'figcaption',
      null,
      h('h3', null, title),
      series.length > 1 && legend,
      limit && h('span', { class: 'swatch limit' }, 'limit'),
    ),
    h(
      'div',
      { class: 'scale' },
      [top, top / 2, 0].map((value) => h('span', null, format(value))),
    ),
    h(
      'svg',
      { viewBox: '0 0 1000 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': about },
      h('path', { class: 'grid', d: [0, top / 2, top].map(rule).join('') }),
      h('path', { class: 'line limit', d: limit ? rule(limit) : '' }),
      series.map(draw),
    ),
    h('div', { class: 'times' }, h('span', null, `${duration(span)} ago`), h('span', null, 'now')),
    h('p', { class: 'about' }, about),
  );
}
