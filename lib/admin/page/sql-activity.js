import { h } from './dom.js';
import { duration } from './text.js';

const STATES = { running: 'Running', idleInTransaction: 'Idle in a transaction', idle: 'Idle' };

/** What a holder's connection is doing, if it is an SQL connection. */
export function sqlActivity(sql, button) {
  if (!sql) return undefined;
  const { state, statement, forMillis, serverId } = sql;
  const session = serverId === undefined ? '' : ` as server id ${serverId}`;
  const lead = statement ? (state === 'running' ? ':' : ', after:') : '';
  return h(
    'div',
    { class: 'sql' },
    h(
      'span',
      { class: 'name' },
      h(
        'span',
        { class: 'quiet' },
        `${STATES[state]} for ${duration(forMillis)}${session}${lead} `,
      ),
      statement && h('code', null, statement),
    ),
    button,
  );
}
