import { h } from './dom.js';
import { number } from './text.js';
import { severityOf } from './trouble.js';

/** A link to each pool, with what a glance needs. */
export function overview(pools) {
  const link = (pool) => {
    const { numActive, numWaiters } = pool.stats;
    const limit = pool.limits.maxTotal > 0 ? ` of ${number(pool.limits.maxTotal)}` : '';
    return h(
      'a',
      { key: pool.name, href: `#pool-${pool.id}`, class: severityOf(pool) },
      h('b', null, pool.name),
      h(
        'span',
        { class: 'about' },
        `${number(numActive)}${limit} active, ${number(numWaiters)} waiting`,
      ),
    );
  };
  return h('nav', { key: 'overview', class: 'overview', 'aria-label': 'Pools' }, pools.map(link));
}
