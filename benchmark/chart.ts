import type { Outcome } from './compare.js';
import { rounded } from './table.js';

export const CHARTED_SUITES = ['engine', 'request'];

const WIDTH = 720;
const ROW = 22;
const BAR_START = 130;
const BAR_LENGTH = 490;

/** Bars of rates, with each comparison scaled to its fastest contender. */
export function chartOf(outcomes: Outcome[]): string {
  const marks: string[] = [];
  let y = 0;
  for (const { suite, title, standings: all } of outcomes) {
    if (!CHARTED_SUITES.includes(suite)) continue;
    const standings = all.filter(({ name }) => name !== 'bare queue');
    const unit = suite === 'engine' ? 'borrows and returns' : 'requests';
    marks.push(
      `<text x="12" y="${(y += ROW + 10)}" font-weight="600">${title}: ${unit} a second</text>`,
    );
    const fastest = Math.max(...standings.map(({ rate }) => rate!));
    for (const [index, { name, rate }] of standings.entries()) {
      const length = Math.round((rate! / fastest) * BAR_LENGTH);
      const fill = index === 0 ? '#e0234e' : '#aab2bd';
      y += ROW;
      marks.push(
        `<text x="${BAR_START - 8}" y="${y}" text-anchor="end">${name}</text>`,
        `<rect x="${BAR_START}" y="${y - 13}" width="${length}" height="16" fill="${fill}"/>`,
        `<text x="${BAR_START + length + 6}" y="${y}">${rounded(rate!)}</text>`,
      );
    }
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + ROW}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...marks,
    '</svg>\n',
  ].join('\n');
}
