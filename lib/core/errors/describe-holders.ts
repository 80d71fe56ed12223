import type { LeaseHolder } from '../interfaces/pool-stats.interface.js';
import { quote } from '../utils/text.js';

export function describeHolder({ holder, heldMillis }: LeaseHolder): string {
  const who = holder === undefined ? 'an unnamed borrower' : quote(String(holder));
  return `${who} for ${Math.round(heldMillis)} ms`;
}

export function listHolders(holders: readonly LeaseHolder[]): string {
  return holders.length > 0 ? ` Longest held by ${holders.map(describeHolder).join(', ')}.` : '';
}
