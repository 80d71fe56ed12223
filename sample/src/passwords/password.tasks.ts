// Each pooled thread loads this module, and its exports become the thread's methods.
import { randomBytes, scryptSync, timingSafeEqual } from 'node:crypto';

const derive = (password: string, salt: string) => scryptSync(password.normalize(), salt, 32);

export function hash(password: string): string {
  const salt = randomBytes(16).toString('hex');
  return `${salt}:${derive(password, salt).toString('hex')}`;
}

export function verify(password: string, stored: string): boolean {
  const [salt = '', key = ''] = stored.split(':');
  return timingSafeEqual(derive(password, salt), Buffer.from(key, 'hex'));
}

export function spin(): never {
  for (;;);
}
