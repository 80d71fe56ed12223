/** The highest value seen lately: each is remembered for between one and two periods. */
export class RecentPeak {
  private current = 0;
  private previous = 0;
  private periodEndsAt = 0;

  constructor(private readonly periodMillis: number) {}

  get value(): number {
    return Math.max(this.current, this.previous);
  }

  add(value: number, now: number): void {
    if (now >= this.periodEndsAt) {
      this.previous = now < this.periodEndsAt + this.periodMillis ? this.current : 0;
      this.current = 0;
      this.periodEndsAt = now + this.periodMillis;
    }
    this.current = Math.max(this.current, value);
  }
}
