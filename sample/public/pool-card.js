import { Chart } from './chart.js';
import { duration, fill, fromTemplate, holderName } from './text.js';

const LONG_HOLD_MILLIS = 1000;

const totalWait = (stats) => stats.meanBorrowWaitTimeMillis * stats.borrowedCount;

/** `stats()` covers a pool's whole life, so a moment's mean comes from two snapshots. */
function meanWaitBetween(before, after) {
  const borrows = after.borrowedCount - before.borrowedCount;
  return borrows > 0 ? (totalWait(after) - totalWait(before)) / borrows : 0;
}

function holderRow(holder) {
  const age = duration(holder.heldMillis);
  const row = fromTemplate('holder-template', { holder: holderName(holder), age });
  row.title = holderName(holder);
  row.classList.toggle('long', holder.heldMillis > LONG_HOLD_MILLIS);
  return row;
}

export class PoolCard {
  constructor(parent, { name, maxTotal, stats }) {
    this.card = parent.appendChild(fromTemplate('pool-template', { name, maxTotal }));
    this.card.ariaLabel = `Pool ${name}`;
    this.lastStats = stats;
    this.objects = new Chart(this.card.querySelector('.objects'), ['waiting', 'idle', 'active'], {
      leastTop: maxTotal,
    });
    this.waits = new Chart(this.card.querySelector('.waits'), ['wait'], {
      leastTop: 10,
      format: duration,
      showsTime: true,
    });
  }

  update({ stats, holders }) {
    fill(this.card, {
      active: stats.numActive,
      idle: stats.numIdle,
      waiting: stats.numWaiters,
      borrows: stats.borrowedCount.toLocaleString(),
      meanWait: duration(stats.meanBorrowWaitTimeMillis),
      maxWait: duration(stats.maxBorrowWaitTimeMillis),
      timeouts: stats.timedOutCount,
      reclaimed: stats.abandonedCount,
    });
    this.card.querySelector('.holders').replaceChildren(...holders.map(holderRow));
    this.objects.add([stats.numWaiters, stats.numIdle, stats.numActive]);
    this.waits.add([meanWaitBetween(this.lastStats, stats)]);
    this.lastStats = stats;
  }
}
