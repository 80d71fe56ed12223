import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { until } from './app.mjs';
import { postgres } from './servers.mjs';

async function freePort() {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

/** Starts a PgBouncer in transaction mode, whose clients share two connections to `target`. */
export async function startPgBouncer(target) {
  const { hostname, port, pathname, username, password } = new URL(target);
  const listenPort = await freePort();
  const directory = mkdtempSync(join(tmpdir(), 'pgbouncer-'));
  chmodSync(directory, 0o755);
  const login = `user=${username} ${password && `password=${decodeURIComponent(password)}`}`;
  const settings = [
    '[databases]',
    // Under its own name, or MikroORM would create the alias as a database.
    `${pathname.slice(1)} = host=${hostname} port=${port || 5432} ${login}`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${listenPort}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    'default_pool_size = 2',
    // PgBouncer refuses to run as root.
    process.getuid() === 0 ? 'user = nobody' : '',
  ];
  const file = join(directory, 'pgbouncer.ini');
  writeFileSync(file, settings.join('\n') + '\n', { mode: 0o644 });

  // Debian installs it where only root's PATH looks.
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const child = spawn('pgbouncer', [file], { env, stdio: 'ignore' });
  await once(child, 'spawn');
  const url = `postgres://app@127.0.0.1:${listenPort}${pathname}`;
  await until(async () => (await postgres.connect(url)).end());

  return {
    url,
    async stop() {
      child.kill('SIGKILL');
      await once(child, 'exit');
      rmSync(directory, { recursive: true });
    },
  };
}
