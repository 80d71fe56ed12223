const BURST = 10;
const WINDOW_MILLIS = 60_000;

/** Lets ten messages a minute through and counts the rest, so that an outage cannot flood a log. */
export class ThrottledLog {
  private windowEndsAt = 0;
  private written = 0;
  private suppressed = 0;

  constructor(private readonly sink?: (text: string) => void) {}

  /** `compose` is not called for a message that is suppressed. */
  write(compose: () => string): void {
    const text = this.admit(compose);
    if (text !== undefined) this.sink?.(text);
  }

  /** The text to write, or `undefined` if it is suppressed. */
  admit(compose: () => string): string | undefined {
    const now = performance.now();
    if (now >= this.windowEndsAt) {
      this.windowEndsAt = now + WINDOW_MILLIS;
      this.written = 0;
    }
    if (this.written === BURST) {
      this.suppressed++;
      return undefined;
    }
    const before = this.suppressed ? `\n(${this.suppressed} earlier messages were suppressed)` : '';
    const after = ++this.written === BURST ? '\n(More are suppressed for up to a minute)' : '';
    this.suppressed = 0;
    return compose() + before + after;
  }
}
