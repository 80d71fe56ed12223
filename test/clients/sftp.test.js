import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { after, describe, it } from 'node:test';
import { promisify } from 'node:util';
import ssh2 from 'ssh2';
import { EVICT, recipe, RECLAIM, startPool, startRelay, until, warningsDuring } from './support.js';

const { OK, EOF } = ssh2.utils.sftp.STATUS_CODE;
const CONTENT = Buffer.from('a,b\n1,2\n');
const channels = new Set();

function serveFiles(sftp) {
  channels.add(sftp);
  sftp
    .on('close', () => channels.delete(sftp))
    .on('OPEN', (id, path) => path === '/hang' || sftp.handle(id, Buffer.from(path)))
    .on('FSTAT', (id) => sftp.attrs(id, { size: CONTENT.length }))
    .on('READ', (id, _file, offset) => (offset ? sftp.status(id, EOF) : sftp.data(id, CONTENT)))
    .on('CLOSE', (id) => sftp.status(id, OK));
}

const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const hostKeys = [privateKey.export({ type: 'pkcs1', format: 'pem' })];
const server = new ssh2.Server({ hostKeys }, (client) =>
  client
    .on('error', () => {})
    .on('authentication', (login) => (login.password === 'right' ? login.accept() : login.reject()))
    .on('session', (accept) => accept().on('sftp', (acceptSftp) => serveFiles(acceptSftp()))),
);
await once(server.listen(0, '127.0.0.1'), 'listening');
after(() => void server.close());

const login = { host: '127.0.0.1', username: 'app', password: 'right' };
const read = (path) => (sftp) => promisify(sftp.readFile)(path);
async function openAndClose(sftp) {
  await promisify(sftp.close)(await promisify(sftp.open)('/report.csv', 'r'));
  return read('/report.csv')(sftp);
}

void describe("ssh2's SFTP channels, by { create }", () => {
  async function start(t, settings) {
    const warnings = warningsDuring(t);
    const ssh = new ssh2.Client().connect({ ...login, port: server.address().port });
    await once(ssh, 'ready');
    const started = await startPool(t, { create: () => promisify(ssh.sftp).call(ssh) }, settings);
    t.after(() => void ssh.end());
    return { warnings, ...started };
  }

  void it('stay open when a file is closed, and the pool asks for a destroy', async (t) => {
    const { run, pool, warnings } = await start(t);
    assert.deepEqual([await run(openAndClose), await run(openAndClose)], [CONTENT, CONTENT]);
    assert.deepEqual([pool.stats().createdCount, warnings], [1, ['POOL_DESTROY_MISSING']]);
  });

  void it('are closed on eviction', async (t) => {
    const { run } = await start(t, { config: EVICT });
    await run(read('/report.csv'));
    await until(() => channels.size === 0);
  });

  void it('are closed on reclaiming', async (t) => {
    const { run } = await start(t, { abandoned: RECLAIM });
    await assert.rejects(run(read('/hang')));
    await until(() => channels.size === 0);
  });
});

const sftpFactory = await recipe('sftpFactory');

void describe('the SFTP recipe', () => {
  async function start(t, settings, password = 'right') {
    const relay = await startRelay(t, server.address().port);
    const factory = sftpFactory({ ...login, port: relay.port, password });
    return { relay, ...(await startPool(t, factory, settings)) };
  }

  void it('reads files on one connection, and on a new one when that is cut', async (t) => {
    const { run, relay, pool } = await start(t);
    assert.deepEqual([await run(openAndClose), await run(openAndClose)], [CONTENT, CONTENT]);
    relay.cut();
    await until(() => pool.stats().destroyedCount === 1);
    assert.deepEqual([await run(read('/report.csv')), relay.made], [CONTENT, 2]);
  });

  void it('closes the SSH connection on eviction', async (t) => {
    const { run, relay } = await start(t, { config: EVICT });
    await run(read('/report.csv'));
    await until(() => relay.open.size === 0);
  });

  void it('closes the SSH connection on reclaiming', async (t) => {
    const { run, relay } = await start(t, { abandoned: RECLAIM });
    await assert.rejects(run(read('/hang')));
    await until(() => relay.open.size === 0);
  });

  void it('leaves nothing open after a failed login', async (t) => {
    const { run, relay } = await start(t, {}, 'wrong');
    await assert.rejects(run(read('/report.csv')), /authentication/);
    await until(() => relay.open.size === 0);
  });
});
