/**
 * Tells when the signals of waiting borrows abort, with one listener for each signal. Adding a
 * listener takes time in proportion to those already there, and Node warns from the eleventh.
 */
export class AbortWatch<Item> {
  private readonly watched = new Map<AbortSignal, Set<Item>>();

  constructor(private readonly owner: { withdraw(items: Item[], reason: unknown): void }) {}

  add(signal: AbortSignal, item: Item): void {
    const items = this.watched.get(signal);
    if (items) return void items.add(item);
    this.watched.set(signal, new Set([item]));
    signal.addEventListener('abort', this.listener);
  }

  delete(signal: AbortSignal, item: Item): void {
    const items = this.watched.get(signal);
    if (!items?.delete(item) || items.size > 0) return;
    this.watched.delete(signal);
    signal.removeEventListener('abort', this.listener);
  }

  private readonly listener = (event: Event) => {
    const signal = event.target as AbortSignal;
    this.owner.withdraw([...this.watched.get(signal)!], signal.reason);
  };
}
