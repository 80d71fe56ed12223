import fc from 'fast-check';
import type { TreeSetup } from './check-trees.js';
import { Frame } from './ledger.js';
import { type Node, swallow } from './trees.js';

const timed = (kinds: string[], child: fc.Arbitrary<Node>) =>
  fc.record(
    { kind: fc.constantFrom(...kinds), timeoutMillis: fc.integer({ min: 1, max: 20 }), child },
    { noNullPrototype: true },
  );

/** Calls that are cancelled at any point. A cancel that hit a stranger would show as the driver's error. */
export const CANCELLING: NonNullable<TreeSetup['more']> = {
  errors: ['CALL_CANCELLED'],

  choices(child) {
    const call = timed(['cancellable', 'cancellable', 'limited', 'limited nested'], child);
    return [
      [4, call],
      [12, call.map(swallow)],
    ];
  },

  performers: {
    cancellable: (run, { child, timeoutMillis }, site) =>
      run.app.pools.cancellable(() => run.visit(child!, site), { timeoutMillis }),
    limited: (run, node, site) => limited(run, node, site, 'required'),
    'limited nested': (run, node, site) => limited(run, node, site, 'nested'),
  },
};

function limited(run, { child, timeoutMillis }: Node, site, propagation: string) {
  const frame = new Frame('managed', site.frame);
  const begin = (work) => run.app.transact(work, { timeoutMillis, propagation });
  return run.enter(frame, begin, (db) => run.visit(child, { db, frame }));
}
