import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { PoolModule, PoolService, UseReplica } from 'nestjs-pool';
import { mysqlFactory } from 'nestjs-pool/mysql';
import { postgresFactory } from 'nestjs-pool/postgres';
import { overridePoolFactory } from 'nestjs-pool/testing';
import { readReplicaSettings } from '../../lib/module/read-replicas.js';
import { boot, moduleOf, startContext } from '../nest/start-app.js';

// Each of these apps is refused before it connects.
const URL = 'postgres://nobody@127.0.0.1:1/none';
const pg = (options?) => postgresFactory(URL, options);
const keyed = () => postgresFactory(() => URL);
const plain = { create: () => ({}), destroy() {} };

const start = (primary, replica) => {
  const pools = [
    { name: 'db', factory: pg(), readReplicas: { pools: ['db-1'] }, ...primary },
    { name: 'db-1', factory: pg(), ...replica },
  ];
  return boot(moduleOf({ imports: [PoolModule.forRoot({ pools })] }));
};

describe('readReplicas', () => {
  it.each<[string, object, object, RegExp]>([
    [
      'an unknown name',
      { readReplicas: { pools: ['db1'] } },
      {},
      /"db1" is not registered.*"db-1"/,
    ],
    ['the pool itself', { readReplicas: { pools: ['db'] } }, {}, /among its own readReplicas/],
    [
      'another database',
      {},
      { factory: mysqlFactory('mysql://nobody@127.0.0.1:1/none') },
      /"db-1" is on MySQL, but this pool is on PostgreSQL/,
    ],
    ['a keyed replica', {}, { factory: keyed() }, /it is keyed and this pool is not/],
    ['a keyed primary', { factory: keyed() }, {}, /this pool is keyed and it is not/],
    ['a replica that is no database', {}, { factory: plain }, /"db-1" needs a factory from/],
    ['a primary that is no database', { factory: plain }, {}, /readReplicas needs a factory from/],
    ['replicas of a replica', {}, { readReplicas: { pools: ['db'] } }, /readReplicas of its own/],
    [
      "a replica that would lack the tenant's settings",
      { factory: pg({ session: () => undefined }) },
      {},
      /"db-1" has no session option/,
    ],
    ['a bare list', { readReplicas: ['db-1'] }, {}, /readReplicas.*an object/],
    ['a misspelt option', { readReplicas: { pools: [], maxLag: 1 } }, {}, /maxLagMillis/],
    ['a limit in seconds', { readReplicas: { pools: [], maxLagMillis: 5 } }, {}, /100 or more/],
    ['a pool in place of its name', { readReplicas: { pools: [{}] } }, {}, /readReplicas\.pools/],
  ])('stops start-up for %s', async (_, primary, replica, message) => {
    await expect(start(primary, replica)).rejects.toMatchObject({
      code: 'POOL_CONFIG_INVALID',
      pool: 'db',
      message: expect.stringMatching(message),
    });
  });

  it.each([[['a', 'b']], [['a', ' b', 'a']], ['a,b'], [' "a, b," ']])('reads %j', (pools) => {
    expect(readReplicaSettings({ pools, maxLagMillis: ' 2s' }, [])).toEqual({
      pools: ['a', 'b'],
      maxLagMillis: 2000,
    });
  });

  it.each([undefined, { pools: [] }, { pools: '' }, { pools: undefined }])(
    'is off as %j',
    (given) => {
      const faults = [];

      expect([readReplicaSettings(given, faults), faults]).toEqual([undefined, []]);
    },
  );
});

describe('@UseReplica()', () => {
  @Injectable()
  class Reports {
    @UseReplica('reports')
    async total() {
      return 7;
    }
  }

  it('stops start-up if its pool is not registered, and onReplica() rejects', async () => {
    await expect(startContext({ providers: [Reports] })).rejects.toThrow(/used by Reports.total/);
    await expect((await startContext()).pools.onReplica('reports', () => 7)).rejects.toMatchObject({
      code: 'POOL_NOT_FOUND',
    });
  });

  it('needs no pool in a unit test', async () => {
    expect(await new Reports().total()).toBe(7);
  });

  it("reads from a test's fake of the primary", async () => {
    const pooling = PoolModule.forFeature([
      { name: 'db', factory: pg(), readReplicas: { pools: ['db-1'] } },
      { name: 'db-1', factory: pg() },
    ]);
    const builder = Test.createTestingModule({ imports: [PoolModule.forRoot(), pooling] });
    for (const name of ['db', 'db-1'])
      overridePoolFactory(builder, name, { ...plain, create: () => ({ name }) });
    const app = await (await builder.compile()).init();
    const pools = app.get(PoolService);

    expect(await pools.onReplica('db', () => pools.run('db', (db: any) => db.name))).toBe('db');
    await app.close();
  });
});
