import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { ON_MYSQL, ON_POSTGRES } from './orms/index.mjs';
import { prismaOnMysql, prismaOnPostgres } from './orms/prisma.mjs';
import { startApp } from './support/app.mjs';
import { createDatabase, mysql, postgres } from './support/servers.mjs';
import { IS_OLDER } from './support/versions.mjs';

const options = { timeout: 60_000 };

async function start(test, orm, server, config) {
  const database = await createDatabase(server);
  const app = await startApp(orm, { factory: server.factory(database.url), config });
  test.after(async () => {
    await app.close();
    await database.drop();
  });
  return { ...app, database };
}

/** Sets several ORMs up on one pool, as if they were one. */
const allOf = (orms) => ({
  imports: () => orms.flatMap((orm) => orm.imports?.() ?? []),
  async onPool(pool, app) {
    const each = await Promise.all(orms.map(async (orm) => orm.onPool(pool, app)));
    return { each, close: () => Promise.all(each.map((db) => db.close())) };
  },
});

for (const [server, orms] of [
  [postgres, ON_POSTGRES],
  [mysql, ON_MYSQL],
]) {
  void it(`all the ORMs share one transaction on ${server.name}`, options, async (test) => {
    const { db, pools, database } = await start(test, allOf(orms), server, { maxTotal: 1 });
    const ids = db.each.map((_, id) => id);
    async function writeAndRead() {
      await Promise.all(db.each.map((one, id) => one.add(id)));
      for (const one of db.each)
        assert.deepEqual(
          (await one.items()).map(({ id }) => id),
          ids,
        );
    }

    const failure = new Error('The work failed');
    const failing = () => writeAndRead().then(() => Promise.reject(failure));
    await assert.rejects(pools.transaction('db', failing), failure);
    assert.deepEqual(await database.ids(), []);
    await pools.transaction('db', writeAndRead);
    assert.deepEqual(await database.ids(), ids);
  });
}

void describe('Prisma', () => {
  void it('answers 503 when its own wait for a transaction ends first', options, async (test) => {
    if (IS_OLDER) return test.skip('Prisma 6 waits for the connection, whatever its maxWait.');
    const { db, pool, request } = await start(test, prismaOnPostgres, postgres, { maxTotal: 1 });
    const lease = await pool.borrow();
    const response = await request(() => db.prisma.$transaction(async () => {}, { maxWait: 30 }));
    await lease.release();
    assert.deepEqual([response.status, (await response.json()).code], [503, 'POOL_TIMEOUT']);
    assert.deepEqual(await db.items(), []);
  });

  void it("writes and reads each of MySQL's types as on its own pool", options, async (test) => {
    if (!prismaOnMysql) return test.skip('Prisma 6 has no way in.');
    const { db, database } = await start(test, prismaOnMysql, mysql);
    const own = await prismaOnMysql.onOwnPool(database.url);
    test.after(() => own.close());
    await database.query(`CREATE TABLE kinds (
      id int unsigned AUTO_INCREMENT PRIMARY KEY, flag boolean, bit bit(1), size enum('small', 'large'),
      medium mediumint, year year, ratio float, exact double, big bigint, amount decimal(30, 10),
      time time(3), moment datetime(3), name varchar(20), doc json, bytes varbinary(8), none datetime)
      CHARSET utf8mb4`);
    const moment = new Date('2024-02-29T23:30:00.123Z');
    const data = {
      ...{ flag: true, bit: true, size: 'large', medium: -7, year: 2024, ratio: 0.1, exact: 0.1 },
      ...{
        big: 9007199254740993n,
        amount: '12345678901234567890.0123456789',
        time: moment,
        moment,
      },
      ...{ name: "ü'?\\😀", doc: { a: ['ü', null] }, bytes: Uint8Array.of(0, 255) },
    };
    async function use({ prisma }) {
      await database.query('TRUNCATE kinds');
      return [
        await prisma.kind.create({ data }),
        await prisma.kind.create({
          data: { ...data, flag: false, bit: false, doc: 'text', big: 1n },
        }),
        await prisma.kind.findMany({ skip: 1, take: 5, where: { moment } }),
        await prisma.kind.updateMany({ data: { size: 'large', medium: { increment: 1 } } }),
        await prisma.kind.aggregate({
          _count: true,
          _sum: { medium: true },
          _avg: { amount: true },
        }),
        await prisma.$queryRaw`SELECT *, '?' AS mark FROM kinds LIMIT ${1}`,
        await prisma.kind
          .create({ data: { ...data, id: 1 } })
          .catch(({ code, meta }) => [code, meta.modelName]),
      ];
    }
    assert.deepEqual(await use(db), await use(own));
  });

  void it('keeps an array transaction whole', options, async (test) => {
    const { db, database } = await start(test, prismaOnPostgres, postgres);
    await assert.rejects(db.prisma.$transaction([db.add(1), db.add(1)]), { code: 'P2002' });
    await db.prisma.$transaction([db.add(2), db.add(3)]);
    assert.deepEqual(await database.ids(), [2, 3]);
  });
});
