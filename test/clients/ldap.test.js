import assert from 'node:assert/strict';
import { after, describe, it } from 'node:test';
import ldapjs from 'ldapjs';
import { Client } from 'ldapts';
import { EVICT, recipe, RECLAIM, startPool, startRelay, until, warningsDuring } from './support.js';

const server = ldapjs.createServer();
server.bind('cn=app', ({ credentials }, response, next) => {
  if (credentials !== 'right') return next(new ldapjs.InvalidCredentialsError());
  response.end();
  return next();
});
server.search('o=hang', () => {});
server.search('o=people', ({ connection }, response) => {
  response.send({ dn: 'cn=ada,o=people', attributes: { seenby: String(connection.ldap.bindDN) } });
  response.end();
});
await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
after(() => void server.close());

const whoAmI = async (ldap) => (await ldap.search('o=people')).searchEntries[0].seenby;

const ldapFactory = await recipe('ldapFactory');
const createOnly = ({ url, dn, password }) => ({
  async create() {
    const ldap = new Client({ url });
    await ldap.bind(dn, password);
    return ldap;
  },
});

async function start(t, makeFactory, settings, password = 'right') {
  const relay = await startRelay(t, server.address().port);
  const factory = makeFactory({ url: `ldap://127.0.0.1:${relay.port}`, dn: 'cn=app', password });
  return { relay, ...(await startPool(t, factory, settings)) };
}

for (const [name, makeFactory] of Object.entries({
  '{ create }': createOnly,
  recipe: ldapFactory,
})) {
  void describe(`ldapts, by ${name}`, () => {
    void it('searches on one bound connection', async (t) => {
      const warnings = warningsDuring(t);
      const { run, relay } = await start(t, makeFactory);
      assert.deepEqual([await run(whoAmI), await run(whoAmI)], ['cn=app', 'cn=app']);
      assert.deepEqual([relay.made, warnings], [1, []]);
    });

    void it('is closed on eviction', async (t) => {
      const { run, relay } = await start(t, makeFactory, { config: EVICT });
      await run(whoAmI);
      await until(() => relay.open.size === 0);
    });

    void it('is closed on reclaiming', async (t) => {
      const { run, relay } = await start(t, makeFactory, { abandoned: RECLAIM });
      await assert.rejects(run((ldap) => ldap.search('o=hang')));
      await until(() => relay.open.size === 0);
    });
  });
}

void describe('the LDAP recipe', () => {
  void it('is still logged in after the server has hung up', async (t) => {
    const { run, relay, pool } = await start(t, ldapFactory);
    const client = await pool.use((raw) => raw);
    relay.cut();
    await until(() => !client.isConnected);
    assert.equal(await run(whoAmI), 'cn=app');
  });

  void it('leaves nothing open after a failed login', async (t) => {
    const { run, relay } = await start(t, ldapFactory, {}, 'wrong');
    await assert.rejects(run(whoAmI), { code: 'POOL_CREATE_FAILED' });
    await until(() => relay.open.size === 0);
  });
});
