import uPlot from './uplot/uPlot.esm.js';

const WINDOW_SECONDS = 30;
const TICK_STEPS = [1, 10, 100, 1000].flatMap((power) => [power, 2 * power, 5 * power]);

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** The last half minute of some series, each drawn in the CSS colour of its name. */
export class Chart {
  #rows = [];
  #plot;

  constructor(element, names, { leastTop, format = String, showsTime = false }) {
    const axis = {
      stroke: colour('quiet'),
      font: '11px system-ui, sans-serif',
      grid: { stroke: colour('line'), width: 1 },
      ticks: { show: false },
    };
    const size = () => ({ width: element.clientWidth, height: element.clientHeight });
    const ago = (seconds) => (showsTime ? (seconds ? `${seconds} s` : 'now') : '');
    const options = {
      ...size(),
      padding: [8, 14, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, range: [-WINDOW_SECONDS, 0] },
        y: { range: (_, __, max) => [0, Math.max(leastTop, max) * 1.08] },
      },
      axes: [
        { ...axis, size: showsTime ? 22 : 8, space: 60, values: (_, ticks) => ticks.map(ago) },
        {
          ...axis,
          size: 54,
          space: 20,
          incrs: TICK_STEPS,
          values: (_, ticks) => ticks.map(format),
        },
      ],
      series: [
        {},
        ...names.map((name) => ({
          stroke: colour(name),
          fill: `${colour(name)}1f`,
          width: 2,
          points: { show: false },
        })),
      ],
    };
    this.#plot = new uPlot(options, undefined, element);
    new ResizeObserver(() => this.#plot.setSize(size())).observe(element);
  }

  add(values) {
    const now = performance.now() / 1000;
    const rows = this.#rows.filter(({ at }) => at >= now - WINDOW_SECONDS);
    this.#rows = [...rows, { at: now, values }];
    this.#plot.setData([
      this.#rows.map(({ at }) => at - now),
      ...values.map((_, column) => this.#rows.map((row) => row.values[column])),
    ]);
  }
}
