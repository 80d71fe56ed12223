import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { ormTransaction } from './sql-app.fixture.js';

const WRITERS = ['handle', 'injected', 'dropIn', 'orm transaction', 'duplicate'] as const;
const CALLS = [
  'run',
  'exclusive',
  'isolated',
  'required',
  'nested',
  'requiresNew',
  'transaction()',
] as const;

export type Node =
  | { kind: 'write'; by: (typeof WRITERS)[number] }
  | { kind: 'throw' }
  | { kind: 'pause'; millis: number }
  | { kind: 'series' | 'parallel'; children: Node[] }
  | { kind: 'swallow' | 'forget' | 'late' | (typeof CALLS)[number]; child: Node };

const series = (...children: Node[]): Node => ({ kind: 'series', children });
const swallow = (child: Node): Node => ({ kind: 'swallow', child });

const write = fc.constantFrom(...WRITERS.slice(0, -1)).map((by): Node => ({ kind: 'write', by }));
const pause = fc.nat(6).map((millis): Node => ({ kind: 'pause', millis }));
const fault = fc.constantFrom<Node>({ kind: 'throw' }, { kind: 'write', by: 'duplicate' });
const callKind = fc.constantFrom(...CALLS);

const { tree } = fc.letrec<{ tree: Node }>((tie) => {
  const child = tie('tree');
  const children = fc.array(child, { minLength: 2, maxLength: 3 });
  const weighted: [number, fc.Arbitrary<Node>][] = [
    [4, write],
    [1, fault],
    [2, fault.map(swallow)],
    [6, fc.tuple(pause, write).map((steps) => series(...steps))],
    [6, fc.record({ kind: callKind, child })],
    [6, fc.record({ kind: fc.constantFrom('series', 'parallel'), children })],
    [4, fc.record({ kind: fc.constantFrom('swallow', 'forget', 'late'), child })],
    // Losing a write takes a call that stays open for a while, and fails while its caller goes on.
    [
      6,
      fc
        .tuple(callKind, child, pause, fault)
        .map(([kind, ...steps]) => swallow({ kind, child: series(...steps) })),
    ],
  ];
  const choices = weighted.map(([weight, arbitrary]) => ({ weight, arbitrary }));
  return { tree: fc.oneof({ maxDepth: 4, depthSize: 'xlarge' }, ...choices) };
});

/** A call with a few branches, which is what a request is. */
export const callTrees: fc.Arbitrary<Node> = fc.record({
  kind: fc.constantFrom('run', 'run', 'required', 'required', 'transaction()'),
  child: fc.record({
    kind: fc.constantFrom('series', 'parallel', 'parallel'),
    children: fc.array(tree, { minLength: 2, maxLength: 4 }),
  }),
});

/** A call that began a transaction or a savepoint, and what its caller was told. */
interface Frame {
  readonly parent: Frame | undefined;
  /** Whether its work had returned. What is asked for from then on may miss the commit. */
  hasReturned: boolean;
  beganLate?: boolean;
  outcome?: 'committed' | 'failed';
}

interface Write {
  readonly id: number;
  readonly frame: Frame | undefined;
  /** The frames that were still at work when it was answered, and that it must be inside. */
  inside?: Frame[];
  /** Its frame had failed before it was asked for. */
  readonly isTooLate: boolean;
  isAcknowledged: boolean;
}

const chainOf = (frame?: Frame): Frame[] => (frame ? [frame, ...chainOf(frame.parent)] : []);

/** Runs a tree, and records what each write and each transaction was told. It asks the library nothing. */
export class TreeRun {
  readonly errors: any[] = [];
  private readonly writes: Write[] = [];
  private readonly branches = new Set<Promise<unknown>>();

  constructor(
    private readonly app: { run; transact; orm; injected; transaction; insert },
    private readonly newId: () => number,
  ) {}

  async finish(root: Node): Promise<void> {
    await this.visit(root, undefined, undefined).catch(() => {});
    while (this.branches.size > 0) await Promise.allSettled(this.branches);
  }

  /** What is wrong with these being the stored rows. */
  faults(stored: number[]): string[] {
    return this.writes.flatMap(({ id, frame, inside = [], isTooLate, isAcknowledged }) => {
      const hasFailed = ({ outcome }: Frame) => outcome === 'failed';
      if (!stored.includes(id))
        return isAcknowledged && !chainOf(frame).some(hasFailed) ? [`${id} was lost`] : [];
      if (!isAcknowledged) return [`${id} was refused, but is stored`];
      return isTooLate || inside.some(hasFailed)
        ? [`${id} is stored, but its transaction failed`]
        : [];
    });
  }

  private visit(node: Node, db: any, frame: Frame | undefined): Promise<unknown> {
    const branch = this.perform(node, db, frame);
    const forget = () => this.branches.delete(branch);
    this.branches.add(branch);
    branch.then(forget, (error) => (this.errors.push(error), forget()));
    return branch;
  }

  private async perform(node: Node, db: any, frame: Frame | undefined): Promise<unknown> {
    const { run, transact, transaction } = this.app;
    const inner = (own: any) => this.visit((node as any).child, own, frame);
    switch (node.kind) {
      case 'write':
        return this.write(node.by, db, frame);
      case 'throw':
        throw new Error('thrown');
      case 'pause':
        return sleep(node.millis);
      case 'series':
        for (const child of node.children) await this.visit(child, db, frame);
        return undefined;
      case 'parallel':
        return Promise.all(node.children.map((child) => this.visit(child, db, frame)));
      case 'swallow':
        return inner(db).catch(() => {});
      case 'forget':
        return void inner(db);
      case 'late':
        return void this.visit(
          { kind: 'series', children: [{ kind: 'pause', millis: 5 }, node.child] },
          db,
          frame,
        );
      case 'run':
      case 'exclusive':
        return run(inner, { exclusive: node.kind === 'exclusive' });
      case 'isolated':
        return run((own) => this.visit(node.child, own, undefined), { isolated: true });
      case 'transaction()':
        return this.enter(node.child, frame, (work) => run((own) => transaction(own, work)));
      case 'required':
        return this.enter(node.child, frame, transact);
      default: {
        const parent = node.kind === 'nested' ? frame : undefined;
        return this.enter(node.child, parent, (work) => transact(work, { propagation: node.kind }));
      }
    }
  }

  /** A call that joins is a frame too: if it fails, the whole must, so its writes go either way. */
  private async enter(child: Node, parent: Frame | undefined, begin: (work) => Promise<unknown>) {
    const frame: Frame = { parent, hasReturned: false };
    try {
      await begin(async (db) => {
        frame.beganLate = parent?.hasReturned;
        await this.visit(child, db, frame);
        frame.hasReturned = true;
      });
      frame.outcome = 'committed';
    } catch (error) {
      frame.outcome = 'failed';
      throw error;
    }
  }

  private async write(by: (typeof WRITERS)[number], db: any, frame: Frame | undefined) {
    const { orm, injected, insert } = this.app;
    if (by === 'duplicate') return insert(orm, 0);
    const id = this.newId();
    const write: Write = {
      id,
      frame,
      isTooLate: frame?.outcome === 'failed',
      isAcknowledged: false,
    };
    this.writes.push(write);
    if (by === 'orm transaction') await ormTransaction(orm, (client) => insert(client, id));
    else await insert({ handle: db, injected, dropIn: orm }[by], id);
    write.isAcknowledged = true;
    // What a released savepoint leaves running stays in the frames around it. A frame that began
    // after its parent had returned may be a transaction of its own.
    const frames = chainOf(frame);
    const last = frames.findIndex(({ beganLate }) => beganLate);
    write.inside = frames
      .slice(0, last < 0 ? undefined : last + 1)
      .filter((each) => !each.hasReturned);
    return undefined;
  }
}
