import { Participation } from '../transaction-strategy.js';

/** An ORM's transaction inside another's, whose commit waits for it. */
export class JoinedTransaction extends Participation {
  private readonly participant = { holder: this.caller.holder };

  override begin(): Promise<unknown> {
    this.transaction.join(this.participant);
    return super.begin();
  }

  override async abort(): Promise<void> {
    this.transaction.leave(this.participant);
  }
}
