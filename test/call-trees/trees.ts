import fc from 'fast-check';

/** One step of a program. `PERFORMERS` in `performers.ts` says what each kind does. */
export interface Node {
  kind: string;
  child?: Node;
  children?: Node[];
  [detail: string]: any;
}

/** Kinds of node with their weights, given the arbitrary for a subtree. */
export type Choices = (child: fc.Arbitrary<Node>) => [number, fc.Arbitrary<Node>][];

export const series = (...children: Node[]): Node => ({ kind: 'series', children });
export const parallel = (...children: Node[]): Node => ({ kind: 'parallel', children });
export const swallow = (child: Node): Node => ({ kind: 'swallow', child });

const oneOf = fc.constantFrom;
const node = (kinds: string[], details: Record<string, fc.Arbitrary<unknown>> = {}) =>
  fc.record({ kind: oneOf(...kinds), ...details }, { noNullPrototype: true }) as fc.Arbitrary<Node>;
const weighted = (choices: ReturnType<Choices>) =>
  choices.map(([weight, arbitrary]) => ({ weight, arbitrary }));

const CALLS = [
  'run',
  'exclusive',
  'isolated',
  'required',
  'patient',
  'nested',
  'requiresNew',
  'transaction()',
  'BEGIN',
];

const tenant = oneOf(1, 2);
const pause = node(['pause'], { millis: fc.nat(6) });
const write = node(['write'], { by: oneOf('handle', 'injected', 'dropIn') });
const fault = node(['throw', 'duplicate']);
const use = (child: fc.Arbitrary<Node>) =>
  node(['use'], { child, tenant: fc.option(tenant, { freq: 2 }) });
const clientWrite = node(['client write']);

/** What an ORM's callback does. Its client is used in series, as an ORM's savepoints require. */
function ormWork(child: fc.Arbitrary<Node>, depth = 2): fc.Arbitrary<Node> {
  const steps: ReturnType<Choices> = [
    [4, clientWrite],
    [2, pause],
    [1, child],
  ];
  if (depth > 0) {
    const savepoint = node(['savepoint'], { child: ormWork(child, depth - 1) });
    steps.push([1, savepoint], [3, savepoint.map(swallow)]);
  }
  return fc
    .tuple(
      fc.array(fc.oneof(...weighted(steps)), { minLength: 1, maxLength: 3 }),
      fc.option(fault, { freq: 2 }),
    )
    .map(([work, last]) => (last ? series(...work, last) : series(...work)));
}

const USUAL: Choices = (child) => {
  const children = fc.array(child, { minLength: 2, maxLength: 3 });
  const call = node(CALLS, { child });
  const orm = node(['orm', 'orm', 'asPgPool', 'asPgPool in a call'], { child: ormWork(child) });
  const lingering = fc.tuple(child, pause, fault).map((steps) => series(...steps));
  const savepoint = node(['savepoint'], { child: lingering });
  return [
    [4, write],
    [1, fault],
    [2, fault.map(swallow)],
    [6, fc.tuple(pause, write).map((steps) => series(...steps))],
    [6, call],
    [6, node(['series', 'parallel'], { children })],
    [4, node(['swallow', 'forget', 'late'], { child })],
    // Losing a write takes a call that stays open for a while, and fails while its caller goes on.
    [6, node(CALLS, { child: lingering }).map(swallow)],
    [3, orm],
    [3, orm.map(swallow)],
    // So does a savepoint, while another branch writes in a call of its own.
    [
      2,
      fc
        .tuple(savepoint, pause, node(CALLS, { child: write }))
        .map(([undone, ...beside]) =>
          parallel({ kind: 'orm', child: swallow(undone) }, series(...beside)),
        ),
    ],
    [1, use(child)],
    [1, use(lingering).map(swallow)],
    [2, node(['tenant'], { child, tenant })],
    [2, node(['afterCommit'])],
    [
      2,
      node(['stream'], {
        by: oneOf('handle', 'dropIn'),
        isLeft: fc.boolean(),
        child: fc.oneof({ weight: 7, arbitrary: pause }, write.map(swallow)),
      }),
    ],
    [1, node(['hidden end'], { choice: fc.nat(3) }).map(swallow)],
    [1, node(['migration'])],
  ];
};

/** A call with a few branches, which is what a request is. `more` adds kinds of node. */
export function callTrees(more: Choices = () => []): fc.Arbitrary<Node> {
  const { tree } = fc.letrec<{ tree: Node }>((tie) => ({
    tree: fc.oneof(
      { maxDepth: 4, depthSize: 'xlarge' },
      ...weighted([...USUAL(tie('tree')), ...more(tie('tree'))]),
    ),
  }));
  const child = node(['series', 'parallel', 'parallel'], {
    children: fc.array(tree, { minLength: 2, maxLength: 4 }),
  });
  const request = fc.oneof(
    {
      weight: 6,
      arbitrary: node(['run', 'run', 'required', 'patient', 'transaction()'], { child }),
    },
    use(child),
  );
  return node(['tenant'], { child: request, tenant });
}

/** A tree on one line, with `;` between steps and `|` between parallel branches. */
export function describeTree({ kind, child, children, ...rest }: Node): string {
  if (kind === 'series') return `[${children!.map(describeTree).join('; ')}]`;
  const details = Object.values(rest).filter((value) => value !== null);
  const inner = (child ? [child] : children)?.map(describeTree).join(' | ');
  return `${kind}${details.length > 0 ? `<${details.join()}>` : ''}${inner ? `(${inner})` : ''}`;
}
