import type { SettingsUse, StatementQueue } from './statement-queue.js';

/** Each setting's value, or `null` where it has none. */
type Values = Map<string, unknown>;

/**
 * Keeps the local settings of a joined transaction to that one. They share a transaction on the
 * server, so they are taken off before anyone else's statement, and put back before its next.
 */
export class LocalSettings {
  /** Whose settings the server has now, and the values that those replaced. */
  private applied: { owner: object; replaced: Values } | undefined = undefined;
  private readonly own = new WeakMap<object, Values>();

  constructor(private readonly queue: StatementQueue) {}

  /** Call it in a statement's turn, before that is sent. */
  switchTo(use: SettingsUse | undefined): Promise<void> | undefined {
    const { applied } = this;
    const isReady =
      use?.owner === applied?.owner && !use?.names.some((name) => !applied!.replaced.has(name));
    return isReady ? undefined : this.change(use);
  }

  /** The server has rolled back to one of the pool's savepoints, at which none were applied. */
  forget(): void {
    this.applied = undefined;
  }

  private async change(use: SettingsUse | undefined): Promise<void> {
    if (this.applied) {
      const { owner, replaced } = this.applied;
      // In reverse, since a role that was set last may lack the right to undo the others.
      this.own.set(owner, await this.exchange([...replaced.keys()], [...replaced].reverse()));
      this.applied = undefined;
    }
    if (!use) return;
    const own = this.own.get(use.owner) ?? new Map<string, unknown>();
    const replaced = await this.exchange([...new Set([...own.keys(), ...use.names])], [...own]);
    this.applied = { owner: use.owner, replaced };
  }

  private async exchange(names: string[], settings: [string, unknown][]): Promise<Values> {
    const { text, values } = this.queue.connection.localSettings!.exchange(names, settings);
    const { row } = await this.queue.execute(text, values);
    return new Map(names.map((name, index) => [name, row![index]]));
  }
}
