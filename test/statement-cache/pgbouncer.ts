import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { freePort } from '../support/throwaway-server.js';
import { until } from '../support/until.js';

/** Starts a PgBouncer in transaction mode, whose clients take turns on its server connections. */
export async function startPgBouncer(program: string, target: string, maxPrepared: number) {
  const { hostname, port, pathname, username, password } = new URL(target);
  const listenPort = await freePort();
  const directory = mkdtempSync(join(tmpdir(), 'pgbouncer-'));
  chmodSync(directory, 0o755);
  const login = `user=${username} ${password && `password=${decodeURIComponent(password)}`}`;
  const settings = [
    '[databases]',
    `app = host=${hostname} port=${port || 5432} dbname=${pathname.slice(1)} ${login}`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${listenPort}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    'default_pool_size = 2',
    'server_round_robin = 1',
    `max_prepared_statements = ${maxPrepared}`,
    // PgBouncer refuses to run as root.
    process.getuid?.() === 0 ? 'user = nobody' : '',
  ];
  const file = join(directory, 'pgbouncer.ini');
  writeFileSync(file, settings.join('\n') + '\n', { mode: 0o644 });
  const child = spawn(program, [file], { stdio: 'ignore' });
  await once(child, 'spawn');

  const url = `postgres://app@127.0.0.1:${listenPort}/app`;
  const inTransaction = async () => {
    const client = new pg.Client(url);
    await client.connect();
    await client.query('BEGIN');
    return client;
  };
  // Two open transactions make it open both of its server connections.
  for (const client of [await until(inTransaction), await inTransaction()]) {
    await client.query('COMMIT');
    await client.end();
  }

  return {
    url,
    async stop() {
      child.kill('SIGKILL');
      await once(child, 'exit');
      rmSync(directory, { recursive: true });
    },
  };
}
