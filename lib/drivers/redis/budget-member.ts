import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type {
  BudgetedPool,
  BudgetMember,
  BudgetStatus,
} from '../../core/interfaces/pool-budget.interface.js';
import { detached, startTimer } from '../../core/utils/detached.js';
import { describeError, quote } from '../../core/utils/text.js';
import type { BudgetSettings } from './budget-options.js';
import { isRefusal, isReply } from './budget-replies.js';
import type { Answer } from './budget-script.js';
import type { BudgetStore } from './budget-store.js';
import { SAMPLE_MILLIS } from './demand-meter.js';
import { Permits } from './permits.js';

/** The time between reports while permits are on their way, while any are held or wanted, and otherwise. */
const EXPECTING_MILLIS = 50;
const ACTIVE_MILLIS = 500;
const IDLE_MILLIS = 5000;

/** How long a closing pool tries to give its permits back. If it cannot, they lapse. */
const LEAVE_MILLIS = 2000;

/** After this part of a permit's life nothing new is made, and a strict member stops lending. */
const USABLE_PART = 0.6;
/** After this part a strict member revokes. The rest of the life is for the destroys. */
const REVOKE_PART = 0.8;

/** One pool's part in a budget: it decides when to report to Redis, and what to do without it. */
export class RedisBudgetMember implements BudgetMember {
  private readonly id = `${hostname()}:${process.pid}:${randomBytes(4).toString('hex')}`;
  private readonly permits: Permits;
  private seq = 0;
  private answer?: Answer;
  private renewedAt?: number;
  /** Why the last report failed, if it did. */
  private failure?: NodeJS.ErrnoException;
  private hasLeft = false;
  /** Since when it has waited for the next permit that is on its way. */
  private expectingSince = 0;

  /** Reports go one at a time: the last one queued, and the one that has not begun, if any. */
  private lastReport: Promise<void> = Promise.resolve();
  private nextReport?: Promise<void>;
  private reportTimer?: NodeJS.Timeout;
  private sampleTimer?: NodeJS.Timeout;
  private strictTimer?: NodeJS.Timeout;

  constructor(
    private readonly pool: BudgetedPool,
    private readonly settings: BudgetSettings,
    private readonly store: BudgetStore,
  ) {
    this.permits = new Permits(pool, settings.maxTotal);
    void this.queueReport();
  }

  usageChanged(): void {
    if (this.hasLeft) return;
    this.permits.update();
    this.keepSampling();
    if (this.permits.isLacking) this.reportTimer?.ref();
    // During an outage the timer alone retries, however many borrowers ask.
    if (!this.failure && this.permits.hasNews) void this.queueReport();
  }

  async refresh(): Promise<void> {
    // The pool may want more only for the length of this call.
    this.usageChanged();
    await this.queueReport();
    if (this.failure && !this.answer && isRefusal(this.failure)) {
      const { name } = this.settings;
      throw new Error(`Redis refused the budget ${quote(name)}: ${describeError(this.failure)}`, {
        cause: this.failure,
      });
    }
  }

  status(): BudgetStatus {
    const { answer, failure, id, settings } = this;
    const held = this.hasLeft ? 0 : this.permits.held;
    // The list is from before this member's own grant.
    const others = Object.values(answer?.top ?? []).filter(([member]) => member !== id);
    return {
      name: settings.name,
      maxTotal: answer?.cap ?? settings.maxTotal,
      held,
      total: answer?.total ?? 0,
      reachable: answer !== undefined && !failure,
      ...(failure && { error: failure.message || failure.code }),
      members: [...others.map(([id, held]) => ({ id, held })), { id, held }]
        .filter((member) => member.held > 0)
        .sort((a, b) => b.held - a.held),
    };
  }

  async leave(): Promise<void> {
    this.hasLeft = true;
    clearTimeout(this.sampleTimer);
    clearTimeout(this.strictTimer);
    const limit = startTimer(() => this.store.close(), LEAVE_MILLIS);
    await this.queueReport();
    clearTimeout(limit);
  }

  private keepSampling(): void {
    if (this.sampleTimer || !this.permits.isActive) return;
    this.sampleTimer = startTimer(() => {
      this.sampleTimer = undefined;
      this.permits.sample();
      this.usageChanged();
    }, SAMPLE_MILLIS);
  }

  private queueReport(): Promise<void> {
    // Detached, as the socket and the timers must not keep a borrower's context.
    return (this.nextReport ??= this.lastReport =
      detached(() => this.lastReport.then(() => this.report())));
  }

  private async report(): Promise<void> {
    this.nextReport = undefined;
    clearTimeout(this.reportTimer);
    if (this.hasLeft) return this.reportLeaving();

    const sentAt = performance.now();
    const answer = await this.send(this.permits.claim(), false).catch((error: unknown) => {
      if (!this.hasLeft)
        this.failed(error instanceof Error ? error : new Error(describeError(error)));
    });
    if (this.hasLeft) return;
    if (answer) this.answered(answer, sentAt);

    this.keepSampling();
    if (answer && this.permits.hasNews) void this.queueReport();
    // A borrower that waits for a permit has nothing else to keep the process alive.
    const keepAlive = this.permits.isLacking;
    this.reportTimer = startTimer(() => void this.queueReport(), this.interval(), keepAlive);
  }

  private async reportLeaving(): Promise<void> {
    await this.send({ held: 0, demand: 0, desired: 0, size: 0 }, true).catch(() => {});
    this.store.close();
  }

  private send(claim: ReturnType<Permits['claim']>, leaving: boolean): Promise<Answer> {
    const { maxTotal: cap, permitLifeMillis: life, turnMillis: turn, strict } = this.settings;
    const epoch = this.answer?.epoch ?? (this.failure ? -1 : 0);
    const sender = { id: this.id, seq: ++this.seq, epoch };
    return this.store.send({ ...sender, ...claim, cap, life, turn, strict, leaving });
  }

  private answered(answer: Answer, sentAt: number): void {
    const { name, maxTotal, permitLifeMillis } = this.settings;
    if (answer.cap < maxTotal && answer.cap !== this.answer?.cap) {
      this.pool.warn(
        `The budget ${quote(name)} has a maxTotal of ${maxTotal} here, but another instance says ${answer.cap}. The lowest holds.`,
      );
    }
    if (answer.pausedMillis > 0 && !this.answer?.pausedMillis) {
      this.pool.warn(
        `The budget ${quote(name)} grants no new permit for ${answer.pausedMillis} ms, while instances register again after an outage of Redis or an eviction.`,
      );
    }
    if (!this.answer?.expecting || answer.held > this.answer.held) this.expectingSince = sentAt;
    this.answer = answer;
    this.failure = undefined;
    this.giveUpIfDue();
    // Redis counts the life from when the report arrived, which is no earlier than this.
    this.renewedAt = sentAt;
    this.permits.grant(answer, sentAt + permitLifeMillis * USABLE_PART);
    this.giveUpIfDue();
  }

  private failed(error: Error): void {
    // A login that is refused when Redis comes back is another problem than the outage.
    const isNews = !this.failure || (isRefusal(error) && !isRefusal(this.failure));
    this.failure = error;
    this.permits.suspend();
    if (!isNews) return;
    const verb = isReply(error) ? 'use' : 'reach';
    this.pool.warn(
      `The budget ${quote(this.settings.name)} cannot ${verb} Redis: ${describeError(error)}. The pool will not grow until it can.`,
    );
  }

  /** Goes by the clock, as a process that was frozen may get an answer before its timers fire. */
  private giveUpIfDue(): void {
    if (!this.settings.strict || this.renewedAt === undefined) return;
    const life = this.settings.permitLifeMillis;
    const age = performance.now() - this.renewedAt;
    clearTimeout(this.strictTimer);
    if (age >= life * USABLE_PART) this.permits.giveUp();
    if (age >= life * REVOKE_PART) return this.pool.revokeExcess();

    const next = age < life * USABLE_PART ? USABLE_PART : REVOKE_PART;
    this.strictTimer = startTimer(() => this.giveUpIfDue(), life * next - age);
  }

  private interval(): number {
    const { answer, failure, permits, settings } = this;
    const usual = failure || permits.isActive ? ACTIVE_MILLIS : IDLE_MILLIS;
    const longest = Math.min(usual, settings.permitLifeMillis / 4);
    if (failure || !answer!.expecting || !permits.isLacking) return longest;
    // The permit may be behind a long lease, so the asking slows down.
    const waited = performance.now() - this.expectingSince;
    return Math.min(longest, Math.max(EXPECTING_MILLIS, waited / 10));
  }
}
