type Method = (...args: unknown[]) => unknown;

const ADDERS = [
  'on',
  'once',
  'addListener',
  'prependListener',
  'prependOnceListener',
  'addEventListener',
];
const REMOVERS = ['off', 'removeListener', 'removeEventListener'];

export const ADDS_LISTENER: ReadonlySet<PropertyKey> = new Set(ADDERS);
export const REMOVES_LISTENER: ReadonlySet<PropertyKey> = new Set([
  ...REMOVERS,
  'removeAllListeners',
]);

/** The listeners that one holder has put on an object, and the way to take them off again. */
export class AddedListeners {
  private added: { adder: PropertyKey; args: unknown[] }[] = [];

  constructor(private readonly object: object) {}

  record(adder: PropertyKey, args: unknown[]): void {
    this.added.push({ adder, args });
  }

  /** The holder has removed this one itself. */
  forget([event, listener]: unknown[]): void {
    const index = this.added.findLastIndex(({ args }) => args[0] === event && args[1] === listener);
    if (index >= 0) this.added.splice(index, 1);
  }

  /** Removes the holder's listeners for one event, or for all. The factory's own stay. */
  remove(event?: unknown): void {
    const methods = this.object as Partial<Record<string, Method>>;
    const all = this.added;
    this.added = all.filter(({ args }) => event !== undefined && args[0] !== event);
    for (const { adder, args } of all) {
      if (event !== undefined && args[0] !== event) continue;
      if (adder === 'addEventListener') methods.removeEventListener?.(...args);
      else (methods.removeListener ?? methods.off)?.call(this.object, args[0], args[1]);
    }
  }
}
