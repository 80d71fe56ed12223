import type { LeaseHolder, SqlActivity } from '../interfaces/pool-stats.interface.js';
import { quote } from '../utils/text.js';

const SQL_STATES = {
  running: 'running',
  idleInTransaction: 'idle in a transaction',
  idle: 'idle',
};

function describeSql({ state, statement, forMillis, serverId }: SqlActivity): string {
  const session = serverId === undefined ? '' : `server id ${serverId}, `;
  const text = statement ? `${state === 'running' ? ':' : ', after'} ${quote(statement)}` : '';
  return ` (${session}${SQL_STATES[state]} for ${Math.round(forMillis)} ms${text})`;
}

export function describeHolder({ holder, heldMillis, sql }: LeaseHolder, withSql = true): string {
  const who = holder === undefined ? 'an unnamed borrower' : quote(String(holder));
  return `${who} for ${Math.round(heldMillis)} ms${sql && withSql ? describeSql(sql) : ''}`;
}

/** An error's message has no statements, since an app may send it to a client. */
export function listHolders(holders: readonly LeaseHolder[], withSql = false): string {
  const described = holders.map((holder) => describeHolder(holder, withSql));
  return holders.length > 0 ? ` Longest held by ${described.join(', ')}.` : '';
}
