import { type AsyncContext, callerIn } from '../../context/async-context.js';
import { describeCaller } from '../../context/caller.js';
import type { Settings, Terms } from './sandbox-host.interface.js';

/** What the app takes for a transaction. A statement outside any is one too, and ends at once. */
export class VirtualTransaction {
  private state: 'open' | 'failed' | 'committed' | 'rolledBack' = 'open';
  private current: Terms;
  private undoer: VirtualTransaction | undefined = undefined;

  constructor(
    /** The virtual connection that it is on. */
    readonly connection: object,
    readonly context: AsyncContext,
    isReadOnly: boolean,
  ) {
    this.current = { isReadOnly, settings: [] };
  }

  get name(): string {
    return describeCaller(callerIn(this.context));
  }

  get hasFailed(): boolean {
    return this.state === 'failed';
  }

  get isCommitted(): boolean {
    return this.state === 'committed';
  }

  /** Its access mode and its local settings. */
  get terms(): Terms {
    return this.current;
  }

  /** The transaction whose rollback took some of this one's work with it. */
  get undoneBy(): VirtualTransaction | undefined {
    return this.undoer;
  }

  setReadOnly(isReadOnly: boolean): void {
    this.current = { ...this.current, isReadOnly };
  }

  addSettings(added: Settings): void {
    this.current = { ...this.current, settings: withSettings(this.current.settings, added) };
  }

  fail(): void {
    this.state = 'failed';
  }

  /** It has been rolled back to a savepoint that was made under `terms`. */
  resume(terms: Terms): void {
    this.state = 'open';
    this.current = terms;
  }

  noteUndoneBy(other: VirtualTransaction): void {
    this.undoer ??= other;
  }

  end(state: 'committed' | 'rolledBack'): void {
    this.state = state;
  }
}

export function withSettings(settings: Settings, added: Settings): Settings {
  return [...new Map([...settings, ...added])];
}
