import type { Submission } from './statement-queue.js';

/**
 * Tells when a client's `ROLLBACK TO SAVEPOINT` would undo work that is not its own. It follows one
 * level's statements in the order in which the server runs them.
 */
export class SavepointGuard {
  /** How often the level's statements have passed from one sender to another. */
  private handovers = 0;
  private lastSender: object | undefined = undefined;
  private readonly handoversAt = new Map<string, number>();

  /** Returns whether the statement undoes another sender's work. */
  undoesOthers({ client, statement }: Submission): boolean {
    this.noteWorkOf(client);
    const control = client && statement.controls?.[0];
    if (control?.kind === 'savepoint') this.handoversAt.set(control.operand!, this.handovers);
    if (control?.kind !== 'rollbackTo') return false;
    return (this.handoversAt.get(control.operand!) ?? this.handovers) !== this.handovers;
  }

  noteWorkOf(sender: object | undefined): void {
    if (sender !== this.lastSender) this.handovers++;
    this.lastSender = sender;
  }
}
