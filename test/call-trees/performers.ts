import { asPgPool } from 'nestjs-pool/postgres';
import { ormTransaction } from '../integration/sql-app.fixture.js';
import { STREAMED_ROWS } from './dialects.js';
import { chainOf, Frame, transactionsAround } from './ledger.js';
import { pause, type Performer, type Site, tenants, type TreeRun } from './tree-run.js';
import { type Node, series } from './trees.js';

export const MAX_WAIT_MILLIS = 150;
const PATIENCE_MILLIS = 2 * MAX_WAIT_MILLIS;

const ignore = () => {};

const FLOW: Record<string, Performer> = {
  throw: () => Promise.reject(new Error('thrown')),
  pause: (_, { millis }) => pause(millis),
  async series(run, { children }, site) {
    for (const child of children!) await run.visit(child, site);
  },
  parallel: (run, { children }, site) =>
    Promise.all(children!.map((child) => run.visit(child, site))),
  swallow: (run, { child }, site) => run.visit(child!, site).catch(ignore),
  forget: (run, { child }, site) => void run.visit(child!, { ...site, isDetached: true }),
  late: (run, { child }, site) =>
    void run.visit(series({ kind: 'pause', millis: 5 }, child!), { ...site, isDetached: true }),
  tenant: (run, { child, tenant }, site) => tenants.run(tenant, () => run.visit(child!, site)),
};

const STATEMENTS: Record<string, Performer> = {
  duplicate: ({ app }) => app.orm.query(app.dialect.insert(0)),

  async write(run, { by }, site) {
    const { orm, injected } = run.app;
    const startedAt = performance.now();
    const db = site.isBare ? orm : { handle: site.db, injected, dropIn: orm }[by as string];
    await run.write(db, site).catch((error) => {
      const isEarly = performance.now() - startedAt < (site.patienceMillis ?? 0) * 0.9;
      if (error.code === 'POOL_TIMEOUT' && isEarly && !site.frame!.hasReturned)
        run.ledger.note(`a write by ${by} gave up before its call's maxWaitMillis`);
      throw error;
    });
  },

  afterCommit({ app, ledger, firedHooks }, _, { frame }) {
    const hook = ledger.ask({ kind: 'hook', tenant: undefined, frame, clientFrames: [] });
    app.pools.afterCommit('db', () => {
      if (firedHooks.has(hook.id)) ledger.note(`hook ${hook.id} ran twice`);
      firedHooks.add(hook.id);
    });
    ledger.acknowledge(hook);
  },

  async stream(run, { by, isLeft, child }, site) {
    const { orm, dialect } = run.app;
    // On MySQL, a handle has only the promise API.
    const isByHandle = by === 'handle' && !site.isBare && dialect.isPostgres;
    const client = isByHandle ? undefined : await orm.connect();
    try {
      let count = 0;
      for await (const _ of dialect.stream(client ?? site.db)) {
        if (++count === 1) await run.visit(child!, site);
        if (isLeft) return;
      }
      if (count !== STREAMED_ROWS) run.ledger.note(`a stream ended after ${count} rows`);
    } finally {
      client?.release();
    }
  },

  /** Only a managed transaction is defended. In any other, such a text is the app's to send. */
  'hidden end'({ app }, { choice }, { frame }) {
    const frames = transactionsAround(frame);
    const isDefended = frames.every((each) => each.kind === 'managed' && !each.hasReturned);
    const { hiddenEnds } = app.dialect;
    return frames.length > 0 && isDefended && app.orm.query(hiddenEnds[choice % hiddenEnds.length]);
  },

  /** An ORM's own transaction may send DDL, and goes on after catching its error. */
  async migration(run, _, site) {
    const { orm, dialect } = run.app;
    if (transactionsAround(site.frame).length > 0 || !dialect.failedDdl) return;
    await ormTransaction(orm, async (client) => {
      await client.query(dialect.failedDdl).catch(ignore);
      await run.write(client, site).catch(({ code }) => {
        if (code !== 'LEASE_ENDED') run.ledger.note(`a migration was stopped with ${code}`);
      });
    });
  },
};

/** A call that joins is a frame too: if it fails, the whole must, so its writes go either way. */
function managed(run: TreeRun, node: Node, parent: Frame | undefined, begin, more?: Site) {
  const frame = new Frame('managed', parent);
  return run.enter(frame, begin, (db) => run.visit(node.child!, { db, frame, ...more }));
}

const propagating: Performer = (run, node, { frame }) =>
  managed(run, node, node.kind === 'requiresNew' ? undefined : frame, (work) =>
    run.app.transact(work, { propagation: node.kind }),
  );

const pooled: Performer = (run, { kind, child }, site) => {
  const frame = new Frame('plain', kind === 'isolated' ? undefined : site.frame);
  const begin = (work) => run.app.run(work, kind === 'run' ? {} : { [kind]: true });
  return run.enter(frame, begin, (db) => run.visit(child!, { db, frame }));
};

const CALLS: Record<string, Performer> = {
  run: pooled,
  exclusive: pooled,
  isolated: pooled,
  required: propagating,
  nested: propagating,
  requiresNew: propagating,

  patient(run, node, { frame }) {
    const begin = (work) => run.app.transact(work, { maxWaitMillis: PATIENCE_MILLIS });
    return managed(run, node, frame, begin, { patienceMillis: PATIENCE_MILLIS });
  },

  'transaction()': (run, node, { frame }) =>
    managed(run, node, frame, (work) => run.app.run((db) => run.app.transaction(db, work))),

  /** `pool.use()` shares nothing with its caller. Its borrower may then become another tenant. */
  use(run, node, site) {
    const { pool, transaction } = run.app;
    const begin = (work) =>
      pool.use((db) => tenants.run(node.tenant ?? tenants.getStore(), () => transaction(db, work)));
    const frame = Object.assign(new Frame('managed', undefined), { heir: site.frame });
    return run.enter(frame, begin, (db) => run.visit(node.child!, { db, frame, isBare: true }));
  },

  /** In a call of its own, since it cannot be told from that call's other branches. */
  BEGIN(run, node, site) {
    // A second one would mean what it means to the server: its COMMIT ends the first.
    if (chainOf(site.frame).some(({ kind }) => kind === 'by hand'))
      return run.visit({ ...node, kind: 'run' }, site);
    const frame = new Frame('by hand', site.frame);
    const begin = (work) =>
      run.app.run((db) =>
        ormTransaction({ connect: () => ({ query: (text) => db.query(text), release() {} }) }, () =>
          work(db),
        ),
      );
    return run.enter(frame, begin, (db) => run.visit(node.child!, { db, frame }));
  },
};

function inOrmTransaction(run: TreeRun, node: Node, site: Site, frame: Frame, begin) {
  return run.enter(frame, begin, async (db) => {
    const failedRollbacks: unknown[] = [];
    await run.visit(node.child!, {
      ...site,
      frame,
      client: { db, frames: [frame], failedRollbacks },
    });
    // An app that is told that its savepoint was not undone does not go on to commit.
    if (failedRollbacks.length > 0) throw failedRollbacks[0];
  });
}

const ORMS: Record<string, Performer> = {
  orm: (run, node, site) =>
    inOrmTransaction(run, node, site, new Frame('own client', site.frame), (work) =>
      ormTransaction(run.app.orm, work),
    ),

  asPgPool(run, node, site) {
    if (site.isBare || !run.app.dialect.isPostgres)
      return run.visit({ ...node, kind: 'orm' }, site);
    // Its call must still be there to answer for the branches that it takes in.
    if (site.isDetached) return run.visit({ ...node, kind: 'asPgPool in a call' }, site);
    const frame = new Frame('client', site.frame);
    chainOf(site.frame)
      .find(({ isCall }) => isCall)!
      .owned.push(frame);
    return inOrmTransaction(run, node, site, frame, (work) =>
      ormTransaction(asPgPool(site.db), work),
    );
  },

  'asPgPool in a call': (run, node, site) =>
    run.visit({ kind: 'run', child: { ...node, kind: 'asPgPool' } }, site),

  'client write': (run, _, site) => run.write(site.client!.db, site, site.client!.frames),

  savepoint(run, node, site) {
    const { db, frames, failedRollbacks } = site.client!;
    const frame = new Frame('client', site.frame);
    const name = `sp${run.newId()}`;
    const begin = async (work) => {
      await db.query(`SAVEPOINT ${name}`);
      try {
        await work();
        await db.query(`RELEASE SAVEPOINT ${name}`);
      } catch (error) {
        await db
          .query(`ROLLBACK TO SAVEPOINT ${name}`)
          .catch((cause) => failedRollbacks.push(cause));
        throw error;
      }
    };
    const client = { db, frames: [...frames, frame], failedRollbacks };
    return run.enter(frame, begin, () => run.visit(node.child!, { ...site, frame, client }));
  },
};

export const PERFORMERS = { ...FLOW, ...STATEMENTS, ...CALLS, ...ORMS };
