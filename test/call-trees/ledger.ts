/** A call or a block that can fail as a whole, and what its caller was told. */
export class Frame {
  /** Whether its work had returned. What is asked for from then on may miss the commit. */
  hasReturned = false;
  /** A frame that began after its parent had returned may be a transaction of its own. */
  beganLate = false;
  outcome: 'resolved' | 'rejected' | undefined;
  /** The `asPgPool()` transactions of this call, which may take in its other branches. */
  readonly owned: Frame[] = [];
  /** For `pool.use()`, its caller's frame, which takes in the work that comes after its commit. */
  heir: Frame | undefined;

  /**
   * What its failure must undo, by kind:
   * - `managed`: all that is asked for in it, even afterwards.
   * - `by hand`: all that is answered while its work runs.
   * - `client`: what its own client sends. It may undo the rest of its work too.
   * - `own client`: what its own client sends, and nothing else.
   * - `plain`: nothing, as it is no transaction.
   */
  constructor(
    readonly kind: 'managed' | 'by hand' | 'client' | 'own client' | 'plain',
    readonly parent: Frame | undefined,
  ) {}

  get hasFailed() {
    return this.outcome === 'rejected';
  }

  get isCall() {
    return this.kind !== 'client' && this.kind !== 'own client';
  }

  /** Whether it takes in all the work of its async context, whoever sends it. */
  get isAmbient() {
    return this.kind === 'managed' || this.kind === 'by hand';
  }

  /** Whether its caller has been told that any of its work may be gone. */
  get excusesLoss() {
    if (!this.hasFailed || this.kind === 'own client') return false;
    return this.kind !== 'plain' || this.owned.some((each) => each.hasFailed);
  }

  noteStart() {
    const around = chainOf(this.parent).find(({ isAmbient }) => isAmbient);
    this.beganLate = this.isAmbient && !!around?.hasReturned;
  }
}

export const chainOf = (frame?: Frame): Frame[] => (frame ? [frame, ...chainOf(frame.parent)] : []);

export const transactionsAround = (frame?: Frame) =>
  chainOf(frame).filter(({ kind }) => kind !== 'plain');

/** A row or an `afterCommit` hook: something that must happen once its frames commit, or never. */
export interface Effect {
  readonly id: number;
  readonly kind: 'write' | 'hook';
  readonly tenant: number | undefined;
  readonly frame: Frame | undefined;
  /** The ORM's frames whose client sent it. */
  readonly clientFrames: Frame[];
  /** Its frame had failed before it was asked for. */
  readonly isTooLate: boolean;
  /** Once it has been answered, the frames that it must be inside. */
  inside?: Frame[];
}

/** The oracle. It records what each write and each frame was told, and asks the library nothing. */
export class Ledger {
  private readonly effects: Effect[] = [];
  private readonly noted: string[] = [];

  constructor(private readonly newId: () => number) {}

  get writeCount() {
    return this.effects.filter(({ kind }) => kind === 'write').length;
  }

  ask(details: Pick<Effect, 'kind' | 'tenant' | 'frame' | 'clientFrames'>): Effect {
    const nearest = chainOf(details.frame).find(({ isAmbient }) => isAmbient);
    const isTooLate = nearest?.kind === 'managed' && nearest.hasFailed;
    const effect = { ...details, id: this.newId(), isTooLate };
    this.effects.push(effect);
    return effect;
  }

  /** What a released savepoint leaves running stays in the frames around it. */
  acknowledge(effect: Effect) {
    const frames = chainOf(effect.frame);
    const last = frames.findIndex(({ beganLate }) => beganLate);
    const covers = ({ kind }: Frame) =>
      kind === 'managed' || (kind === 'by hand' && effect.kind === 'write');
    effect.inside = frames
      .slice(0, last < 0 ? undefined : last + 1)
      .filter((each) => covers(each) && !each.hasReturned)
      .concat(effect.clientFrames);
  }

  /** Records a fault that shows as the tree runs. */
  note(fault: string) {
    this.noted.push(fault);
  }

  /** What is wrong with these having happened: the stored rows and the hooks that ran, with their tenants. */
  faults(happened: Map<number, number | null | undefined>): string[] {
    const wrong = this.effects.flatMap((effect) => {
      const fault = happened.has(effect.id)
        ? wronglyDone(effect, happened.get(effect.id) ?? undefined)
        : wronglyLost(effect);
      return fault ? [`${effect.kind} ${effect.id} ${fault}`] : [];
    });
    return [...this.noted, ...wrong];
  }
}

function wronglyLost({ frame, inside, clientFrames }: Effect) {
  const excuses = (each: Frame): boolean =>
    each.excusesLoss || (!inside?.includes(each) && chainOf(each.heir).some(excuses));
  const isExcused = chainOf(frame).some(excuses) || clientFrames.some((each) => each.hasFailed);
  return inside && !isExcused ? 'was lost' : undefined;
}

function wronglyDone({ kind, inside, isTooLate, tenant }: Effect, ranAs: number | undefined) {
  if (!inside) return 'was refused, but took effect';
  if (isTooLate || inside.some((each) => each.hasFailed))
    return 'took effect, but its transaction failed';
  return kind === 'write' && ranAs !== tenant ? `of tenant ${tenant} ran as ${ranAs}` : undefined;
}
