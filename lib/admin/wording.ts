import { quote } from '../core/utils/text.js';

export function duration(millis: number): string {
  if (millis < 999.5) return `${millis < 10 ? Number(millis.toFixed(1)) : Math.round(millis)} ms`;
  if (millis < 119_500) return `${Number((millis / 1000).toFixed(millis < 10_000 ? 1 : 0))} s`;
  return `${Math.round(millis / 60_000)} min`;
}

export const ago = (millis: number) =>
  `${duration(Math.max(1, Math.round(millis / 1000)) * 1000)} ago`;

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

export function nameHolder(holder: string | undefined): string {
  return holder === undefined ? 'an unnamed borrower' : quote(String(holder));
}
