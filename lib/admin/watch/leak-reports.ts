import type { LeaseHolder } from '../../core/index.js';
import type { AnyPool } from '../../nest/pool-locator.js';
import { safeText } from '../../nest/pool-logger.js';

const KEPT_REPORTS = 10;
const MAX_STACK_LENGTH = 4000;

export interface LeakReport {
  id: number;
  kind: 'suspect' | 'abandoned';
  /** How many reports with the same holder and stacks this one stands for. It is the latest. */
  count: number;
  at: number;
  holder: string | undefined;
  key: string | undefined;
  heldMillis: number;
  sql: LeaseHolder['sql'];
  borrowStack: string | undefined;
  lastUseStack: string | undefined;
}

export const optionalText = (text: unknown) => (text === undefined ? undefined : safeText(text));

/** A pool's latest leak reports. Repeats are counted, so that one leak cannot push out the others. */
export class LeakReports {
  /** Newest first. */
  recent: LeakReport[] = [];
  private lastId = 0;

  constructor(pool: AnyPool) {
    pool.on('suspect', (lease) => this.add('suspect', lease));
    pool.on('abandoned', (lease) => this.add('abandoned', lease));
  }

  private add(kind: LeakReport['kind'], lease: LeaseHolder): void {
    const holder = optionalText(lease.holder);
    const borrowStack = lease.borrowStack?.slice(0, MAX_STACK_LENGTH) || undefined;
    const earlier = this.recent.find(
      (each) => each.kind === kind && each.holder === holder && each.borrowStack === borrowStack,
    );
    const report = {
      id: earlier?.id ?? ++this.lastId,
      kind,
      count: (earlier?.count ?? 0) + 1,
      at: performance.now(),
      holder,
      key: optionalText(lease.key),
      heldMillis: lease.heldMillis,
      sql: lease.sql,
      borrowStack,
      lastUseStack: lease.lastUseStack?.slice(0, MAX_STACK_LENGTH) || undefined,
    };
    this.recent = [report, ...this.recent.filter((each) => each !== earlier)].slice(
      0,
      KEPT_REPORTS,
    );
  }
}
