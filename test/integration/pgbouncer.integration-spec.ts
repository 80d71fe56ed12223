import { execFileSync, fork, spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { describeWithServer } from '../support/servers.js';
import { freePort } from '../support/throwaway-server.js';
import { until } from '../support/until.js';
import { postgres, useDatabase } from './postgres-mysql.fixture.js';

const SERVER_CONNECTIONS = 3;
// Debian installs it where only root's PATH looks.
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };
const installed = !spawnSync('pgbouncer', ['--version'], { env }).error;

/** The replicas are plain Node processes, so they get a build of their own. */
function compileLibrary() {
  mkdirSync('node_modules/.cache', { recursive: true });
  const directory = mkdtempSync(resolve('node_modules/.cache/pgbouncer-'));
  const tsc = ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.cjs.json', '--noCheck'];
  execFileSync(process.execPath, [...tsc, '--declaration', 'false', '--outDir', directory]);
  writeFileSync(join(directory, 'package.json'), '{ "type": "commonjs" }');
  return directory;
}

describeWithServer('DATABASE_URL', 'PostgreSQL', (url) => {
  (installed || process.env.CI ? describe : describe.skip)('behind PgBouncer', () => {
    const server = useDatabase(postgres, url);
    const children: ChildProcess[] = [];
    const directories: string[] = [];
    let bouncerUrl: string;

    beforeEach(async () => {
      const target = new URL(url);
      const port = await freePort();
      const directory = mkdtempSync(join(tmpdir(), 'pgbouncer-'));
      directories.push(directory);
      chmodSync(directory, 0o755);

      const password = target.password && `password=${decodeURIComponent(target.password)}`;
      const settings = [
        '[databases]',
        `app = host=127.0.0.1 port=${server.proxy.port} dbname=${target.pathname.slice(1)} user=${target.username} ${password}`,
        '[pgbouncer]',
        'listen_addr = 127.0.0.1',
        `listen_port = ${port}`,
        'unix_socket_dir =',
        'auth_type = any',
        'pool_mode = transaction',
        `default_pool_size = ${SERVER_CONNECTIONS}`,
        `max_db_connections = ${SERVER_CONNECTIONS}`,
        // PgBouncer refuses to run as root.
        process.getuid?.() === 0 ? 'user = nobody' : '',
      ];
      const file = join(directory, 'pgbouncer.ini');
      writeFileSync(file, settings.join('\n') + '\n', { mode: 0o644 });
      children.push(spawn('pgbouncer', [file], { env, stdio: 'ignore' }));

      bouncerUrl = `postgres://app@127.0.0.1:${port}/app`;
      await until(async () => (await postgres.connect(bouncerUrl)).end());
    });

    afterEach(async () => {
      const running = children.splice(0).filter((child) => child.kill('SIGKILL'));
      await Promise.all(running.map((child) => once(child, 'exit')));
      for (const directory of directories.splice(0)) rmSync(directory, { recursive: true });
    });

    it('serves two replicas of five connections each from three', async () => {
      await server.insert(server.admin, 1);
      const compiled = compileLibrary();
      directories.push(compiled);

      const replicas = [1, 2].map(() =>
        fork('test/integration/pgbouncer-replica.fixture.mjs', [bouncerUrl, server.table], {
          env: { ...process.env, COMPILED_LIB: compiled },
          execArgv: [],
        }),
      );
      children.push(...replicas);
      const exits = Promise.all(replicas.map(async (replica) => (await once(replica, 'exit'))[0]));
      await Promise.race([exits, Promise.all(replicas.map((replica) => once(replica, 'message')))]);
      for (const replica of replicas) replica.send('go');

      expect(await exits).toEqual([0, 0]);
      expect((await server.admin.query(`SELECT n FROM ${server.table}`)).rows).toEqual([
        { n: 100 },
      ]);
      expect(server.proxy.peak).toBe(SERVER_CONNECTIONS);
    }, 120_000);

    it('cancels a reclaimed query on the server, and frees its locks', async () => {
      await server.insert(server.admin, 1);
      const pool = server.pool({ source: bouncerUrl });
      const lease = await pool.borrow();
      await lease.value.query('BEGIN');
      await lease.value.query(`UPDATE ${server.table} SET n = 1`);
      await server.startLongQuery(lease.value);

      await lease.invalidate();
      const lock = `SELECT n FROM ${server.table} FOR UPDATE NOWAIT`;
      await until(async () => expect((await server.admin.query(lock)).rows).toEqual([{ n: 0 }]));
      expect(await pool.use(server.ids)).toEqual([1]);
    });
  });
});
