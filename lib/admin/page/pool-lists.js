import { h } from './dom.js';
import { sqlActivity } from './sql-activity.js';
import { duration, holderName, number } from './text.js';
import { freshLeaks, leakReport } from './trouble.js';

const CODES = {
  POOL_TIMEOUT: 'Waited for all of maxWaitMillis.',
  POOL_EXHAUSTED: 'Found the pool full, and could not wait.',
  POOL_QUEUE_FULL: 'Found the queue at maxWaiters.',
  POOL_OVERLOADED: 'Shed while waits stayed above the target.',
  POOL_CREATE_FAILED: 'No object could be made.',
  POOL_CLOSED: 'Came after the pool had closed.',
};

const FALLBACKS = {
  transaction: 'In a transaction, or beginning one that may write.',
  lease: "A caller held one of the primary's connections.",
  write: 'The request had written.',
  lagging: 'The replica was too far behind.',
  down: 'The replica was down or paused.',
  unknown: "The replica's lag was not known.",
};

const LIMITS = {
  maxTotal: 'The most objects.',
  maxTotalPerKey: 'The most for one key.',
  minIdle: 'Kept ready.',
  maxIdle: 'The most kept idle.',
  maxWaiters: 'The longest queue.',
  maxPerGroup: 'The most for one group.',
  maxWaitMillis: 'The longest wait.',
  targetWaitMillis: 'Sheds load above this.',
};

const PARTS_OF_TOTAL = ['maxTotalPerKey', 'maxIdle', 'maxPerGroup'];

function list(title, about, rows, empty) {
  return h(
    'section',
    { key: title, class: 'list', 'aria-label': title, tabindex: -1 },
    h('h3', null, title),
    h('p', { class: 'about' }, about),
    rows.length > 0 ? h('ul', null, rows) : h('p', { class: 'empty' }, empty),
  );
}

function row(key, name, note, value, extra) {
  return h(
    'li',
    { key },
    h(
      'span',
      { class: 'name' },
      h('code', null, name),
      note && [' ', h('span', { class: 'quiet' }, note)],
    ),
    h('span', { class: 'value' }, value),
    extra,
  );
}

export function holders(pool, change) {
  const rows = pool.holders.map((lease) => {
    const note = [lease.key && `key ${lease.key}`, lease.group && `group ${lease.group}`];
    const revoke = {
      class: 'small',
      'aria-label': `Revoke the lease of ${holderName(lease)}`,
      onclick: () => change('revoke', lease),
    };
    const button = change && h('button', revoke, 'Revoke');
    const cancel = {
      class: 'small',
      'aria-label': `Cancel statement of ${holderName(lease)}`,
      onclick: () => change('cancel', lease),
    };
    const canCancel = change && lease.sql?.state === 'running';
    return row(
      lease.id,
      holderName(lease),
      note.filter(Boolean).join(', '),
      duration(lease.heldMillis),
      [button, sqlActivity(lease.sql, canCancel && h('button', cancel, 'Cancel statement'))],
    );
  });
  const more = pool.stats.numActive - rows.length;
  if (more > 0) rows.push(h('li', { class: 'quiet' }, `and ${number(more)} newer`));
  return list('Holders', 'Who has an object now, and for how long.', rows, 'Nothing is lent.');
}

export function refusals({ stats }) {
  const rows = Object.entries({ POOL_TIMEOUT: stats.timedOutCount, ...stats.rejectedCountByCode })
    .filter(([, count]) => count > 0)
    .map(([code, count]) => row(code, code, CODES[code], number(count)));
  return list('Refusals', 'Borrows that failed since start-up, by code.', rows, 'None.');
}

export function busiest(noun, loads) {
  const rows = loads.map(({ name, numActive, numWaiters }) =>
    row(name, name, '', `${number(numActive)} active, ${number(numWaiters)} waiting`),
  );
  return list(
    `Busiest ${noun}`,
    `The ${noun} with the most leases and waiters.`,
    rows,
    'None is in use.',
  );
}

export function fleet({ name, held, total, maxTotal, reachable, error, members }) {
  const share = `${total} of the ${maxTotal} permits of ${name}`;
  if (!reachable) {
    const lastHeard = total > 0 ? `When last heard, the instances held ${share}. ` : '';
    const unknown = `Who holds permits now is not known${error ? `: ${error}` : '.'}`;
    return list('Fleet permits', `${lastHeard}This instance has ${held} now.`, [], unknown);
  }
  const rows = members.map((member) => row(member.id, member.id, '', number(member.held)));
  const unlisted = members.reduce((left, member) => left - member.held, total);
  if (unlisted > 0) rows.push(h('li', { class: 'quiet' }, `${number(unlisted)} not listed`));
  const about = `The instances hold ${share}. This one has ${held}.`;
  return list('Fleet permits', about, rows, 'No instance holds one.');
}

export function replicas({ maxLagMillis, pools, fallbackCountByReason }) {
  const states = pools.map(({ name, state, lagMillis, reason, readCount }) => {
    const note = `${reason ?? 'Ready'}. Reads: ${number(readCount)}.`;
    return row(name, name, note, lagMillis === undefined ? state : `${duration(lagMillis)} behind`);
  });
  const fallbacks = Object.entries(fallbackCountByReason)
    .filter(([, count]) => count > 0)
    .map(([reason, count]) => row(reason, reason, FALLBACKS[reason], number(count)));
  const limit = `Each gets reads while it is within ${duration(maxLagMillis)} of the primary.`;
  const about = 'Reads for a replica that the primary has served since start-up, by reason.';
  return [list('Replicas', limit, states, 'None.'), list('Fallbacks', about, fallbacks, 'None.')];
}

export function limits(pool) {
  const { maxTotal } = pool.limits;
  const rows = Object.entries(pool.limits)
    .filter(([name, value]) => value >= 0 || name === 'maxTotal' || name === 'maxWaitMillis')
    .map(([name, value]) => {
      const format = name.endsWith('Millis') ? duration : number;
      const isMoot = PARTS_OF_TOTAL.includes(name) && maxTotal > 0 && value > maxTotal;
      const note = isMoot ? 'No effect, as maxTotal is lower.' : LIMITS[name];
      return row(name, name, note, value < 0 ? 'no limit' : format(value));
    });
  return list('Limits', 'The settings in force on this instance.', rows);
}

export function leaks(pool) {
  const rows = pool.leaks
    .slice(freshLeaks(pool).length)
    .map((leak) => h('li', { key: leak.id }, leakReport(leak)));
  return (
    rows.length > 0 && list('Earlier leak reports', 'Leases that went unused for too long.', rows)
  );
}
