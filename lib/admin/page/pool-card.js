import { chart } from './chart.js';
import { h } from './dom.js';
import { busiest, fleet, holders, leaks, limits, refusals, replicas } from './pool-lists.js';
import { duration, number } from './text.js';
import { severityOf } from './trouble.js';

const HEALTH = { up: 'Healthy', warning: 'Needs a look', down: 'Down' };

function figure(name, value, aside, about) {
  return h(
    'div',
    { 'data-figure': name },
    h('dt', null, name),
    h('dd', null, h('b', null, value), aside && h('span', { class: 'quiet' }, ` ${aside}`)),
    h('dd', { class: 'about' }, about),
  );
}

function percentiles(name, { p50, p95, p99 }, subject) {
  const others = [`Median ${duration(p50)},`, `p99 ${duration(p99)}.`].map((text) =>
    text.replaceAll(' ', '\u00a0'),
  );
  const about = `95% of ${subject} were no longer. ${others.join(' ')}`;
  return figure(name, duration(p95), '', about);
}

function figures({ stats, troubles, limits: { maxTotal } }) {
  const { numActive, numIdle, numWaiters, oldestWaiterMillis, recent } = stats;
  const seconds = Math.max(1, recent.windowMillis / 1000);
  const period = `in the last ${Math.round(seconds)} seconds`;
  const isBackendDown = troubles.some(({ kind, isDown }) => kind === 'backend' && isDown);
  const rate = recent.borrowedCount / seconds;
  return h(
    'dl',
    { class: 'figures' },
    figure(
      'Active',
      number(numActive),
      maxTotal > 0 && `of ${number(maxTotal)}`,
      `Objects lent now. The peak ${period} was ${number(recent.peakActive)}.`,
    ),
    figure(
      'Idle',
      number(numIdle),
      '',
      isBackendDown
        ? 'Objects that are not lent. They may not work.'
        : 'Objects that are ready to lend.',
    ),
    figure(
      'Waiting',
      number(numWaiters),
      numWaiters > 0 && `for up to ${duration(oldestWaiterMillis)}`,
      'Borrowers that have no object yet.',
    ),
    figure(
      'Borrows',
      number(Number(rate.toFixed(rate < 10 ? 1 : 0))),
      'a second',
      `Borrows served ${period}.`,
    ),
    recent.borrowedCount > 0 || recent.waitMillis.p99 > 0
      ? percentiles('Wait', recent.waitMillis, `waits ${period}`)
      : figure('Wait', '–', '', `No wait has ended ${period}.`),
    recent.holdMillis.p99 > 0
      ? percentiles('Hold', recent.holdMillis, `holds ${period}`)
      : figure('Hold', '–', '', `No lease of any length has ended ${period}.`),
  );
}

function charts({ history: rows, limits: { maxTotal } }, lateMillis) {
  const objects = chart({
    title: 'Usage',
    about: 'Counted once a second. A gap is a time when the app could not count.',
    series: [
      { name: 'waiting', column: 3 },
      { name: 'idle', column: 2 },
      { name: 'active', column: 1 },
    ],
    limit: maxTotal > 0 ? maxTotal : undefined,
    least: 2,
    format: number,
    rows,
    lateMillis,
  });
  const waits = chart({
    title: 'Wait',
    about:
      'The age of the oldest waiter, or the mean wait of those served in that second if it is longer.',
    series: [{ name: 'wait', column: 4 }],
    least: 10,
    format: duration,
    rows,
    lateMillis,
  });
  return h('div', { class: 'charts' }, objects, waits);
}

function actions(pool, change) {
  const button = (action, label) => h('button', { onclick: () => change(action) }, label);
  return h(
    'div',
    { class: 'buttons' },
    button('resize', 'Resize'),
    pool.paused ? button('resume', 'Resume') : button('pause', 'Pause'),
    button('clear', 'Clear'),
  );
}

/** `change` is left out on a read-only page. */
export function poolCard(pool, { lateMillis, isStale, change }) {
  const severity = severityOf(pool);
  const health = pool.paused ? 'Paused' : HEALTH[severity];
  const [worst] = pool.troubles;
  return h(
    'section',
    {
      key: pool.name,
      id: `pool-${pool.id}`,
      class: 'pool',
      'aria-label': `Pool ${pool.name}`,
      tabindex: -1,
    },
    h(
      'div',
      { class: 'heading' },
      h('h2', null, pool.name),
      h('span', { class: `badge ${isStale ? '' : severity}` }, isStale ? 'Unknown' : health),
      pool.keyed && h('span', { class: 'quiet' }, 'keyed'),
      change && actions(pool, change),
    ),
    worst?.isDown && h('p', { key: 'reason', class: 'advice down' }, worst.detail),
    h('p', { key: 'advice', class: `advice ${pool.advice.verdict}` }, pool.advice.text),
    figures(pool),
    charts(pool, lateMillis),
    h(
      'div',
      { class: 'lists' },
      h('div', { class: pool.stats.recent.peakActive > 4 ? 'roomy' : '' }, holders(pool, change)),
      h(
        'div',
        null,
        refusals(pool),
        pool.replicas && replicas(pool.replicas),
        pool.keyed && busiest('keys', pool.keys),
        pool.groups.length > 0 && busiest('groups', pool.groups),
      ),
      h('div', null, limits(pool), pool.budget && fleet(pool.budget)),
    ),
    leaks(pool),
  );
}
