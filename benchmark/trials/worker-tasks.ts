import { pbkdf2Sync } from 'node:crypto';

export function hash(rounds: number): string {
  return rounds === 0 ? '' : pbkdf2Sync('password', 'salt', rounds, 32, 'sha256').toString('hex');
}
