import { CAPACITY, type Request } from './simulation.js';

const [LEFT, TOP, WIDTH, HEIGHT] = [56, 64, 640, 200];
const COLOURS = ['#e0234e', '#57606a', '#0969da'];
const MOST = CAPACITY * 1.25;

/** For each pool, the borrows of each second that were served in time. */
export function chartOf(title: string, seconds: number, pools: [string, Request[]][]): string {
  const x = (second: number) => Math.round(LEFT + (second / seconds) * WIDTH);
  const y = (rate: number) => Math.round(TOP + HEIGHT * (1 - rate / MOST));
  const lines = pools.flatMap(([name, requests], index) => {
    const rates = Array<number>(seconds).fill(0);
    for (const { second, isInTime } of requests) if (isInTime) rates[Math.floor(second)]!++;
    const points = rates.map((rate, second) => `${x(second + 0.5)},${y(rate)}`).join(' ');
    const dashes = index === 2 ? ' stroke-dasharray="5 5"' : '';
    return [
      `<polyline points="${points}" fill="none" stroke="${COLOURS[index]}" stroke-width="2.5"${dashes}/>`,
      `<text x="${LEFT + index * 110}" y="48" fill="${COLOURS[index]}" font-weight="600">${name}</text>`,
    ];
  });
  const grid = [0, CAPACITY / 2, CAPACITY].map(
    (rate) =>
      `<path d="M${LEFT} ${y(rate)}h${WIDTH}" stroke="#d0d7de"/>` +
      `<text x="${LEFT - 8}" y="${y(rate) + 4}" text-anchor="end">${rate}</text>`,
  );
  const ticks = Array.from(
    { length: seconds / 5 + 1 },
    (_, tick) =>
      `<text x="${x(tick * 5)}" y="${y(0) + 20}" text-anchor="middle">${tick * 5} s</text>`,
  );
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="${y(0) + 32}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    `<text x="${LEFT}" y="24" font-weight="600">${title}: borrows a second served within 500 ms</text>`,
    ...grid,
    ...ticks,
    ...lines,
    '</svg>\n',
  ].join('\n');
}
