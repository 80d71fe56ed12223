import { h } from './dom.js';
import { sqlActivity } from './sql-activity.js';
import { duration, holderName } from './text.js';

/** After this a leak report is found only with its pool. */
const FRESH_LEAK_MILLIS = 300_000;
const SHOWN_LEAKS = 3;

const stack = (title, frames) =>
  frames && [h('h4', null, title), h('pre', null, frames.replace(/^ +/gm, ''))];

export function leakReport(leak, poolName) {
  const { borrowStack, lastUseStack } = leak;
  return h(
    'details',
    { class: borrowStack || lastUseStack ? 'leak located' : 'leak' },
    h(
      'summary',
      null,
      h('code', null, holderName(leak)),
      leak.kind === 'abandoned' ? ' had its object reclaimed' : ' may have leaked an object',
      poolName && [' in ', h('b', null, poolName)],
      leak.key && [', key ', h('code', null, leak.key), ','],
      ` after ${duration(leak.heldMillis)}. `,
      h(
        'span',
        { class: 'quiet' },
        leak.count > 1 && `${leak.count} times, last `,
        `${duration(Math.max(1, Math.round(leak.ageMillis / 1000)) * 1000)} ago`,
      ),
    ),
    sqlActivity(leak.sql),
    stack('Borrowed', borrowStack),
    stack('Last used', lastUseStack),
    !borrowStack &&
      !lastUseStack &&
      h(
        'p',
        { class: 'about' },
        'There is no line to show. logAbandoned records where your code borrowed. A route borrows before its code runs, so add useUsageTracking to see its last use.',
      ),
  );
}

/** The reports that are at the top of the page. */
export const freshLeaks = (pool) =>
  pool.leaks.filter(({ ageMillis }) => ageMillis < FRESH_LEAK_MILLIS).slice(0, SHOWN_LEAKS);

export function severityOf(pool) {
  if (pool.troubles.some(({ isDown }) => isDown)) return 'down';
  return pool.troubles.length > 0 || freshLeaks(pool).length > 0 ? 'warning' : 'up';
}

function troubleItem({ pool, kind, isDown, title, detail }) {
  return h(
    'li',
    { key: `${pool.id} ${kind}`, class: isDown ? 'down' : 'warning' },
    h('b', null, h('a', { href: `#pool-${pool.id}` }, pool.name), ` ${title}.`),
    ` ${detail}`,
  );
}

/** Everything that is wrong, in every pool, worst first. */
export function troubleList(pools) {
  const troubles = pools.flatMap((pool) => pool.troubles.map((each) => ({ pool, ...each })));
  const leaks = pools.flatMap((pool) =>
    freshLeaks(pool).map((leak) =>
      h('li', { key: `${pool.id} ${leak.id}`, class: 'warning' }, leakReport(leak, pool.name)),
    ),
  );
  const items = [
    ...troubles.filter(({ isDown }) => isDown).map(troubleItem),
    ...leaks,
    ...troubles.filter(({ isDown }) => !isDown).map(troubleItem),
  ];
  const allWell = pools.length > 0 ? 'No pool is in trouble.' : 'This app has no pools.';
  return h(
    'section',
    { key: 'trouble', class: 'trouble', 'aria-label': 'Trouble', tabindex: -1 },
    h('ul', null, items.length > 0 ? items : h('li', { class: 'up' }, allWell)),
  );
}
