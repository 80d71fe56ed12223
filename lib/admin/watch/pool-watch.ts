import type { AnyPool } from '../../nest/pool-locator.js';
import { BackendWatch } from './backend-watch.js';
import { History } from './history.js';
import { LeakReports } from './leak-reports.js';

/** All that the page remembers about one pool. */
export class PoolWatch {
  readonly history: History;
  readonly backend: BackendWatch;
  readonly leaks: LeakReports;

  constructor(readonly pool: AnyPool) {
    this.history = new History(pool);
    this.backend = new BackendWatch(pool);
    this.leaks = new LeakReports(pool);
  }
}
