import { readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pg from 'pg';
import { TcpProxy } from './tcp-proxy.js';
import { ThrowawayServer } from './throwaway-server.js';
import { until } from './until.js';

const DEBIAN_HOME = '/usr/lib/postgresql';

/** Debian keeps the server's programs off the PATH. */
async function program(name: string) {
  const versions = await readdir(DEBIAN_HOME).catch(() => []);
  return versions.length > 0 ? join(DEBIAN_HOME, versions.at(-1)!, 'bin', name) : name;
}

/** A PostgreSQL server of a test's own. Its `postgres` user needs no password; all others do. */
export class ThrowawayPostgres {
  /** The certificate with which it offers TLS, if it was asked to. */
  ca?: string;

  private constructor(private readonly server: ThrowawayServer) {}

  static async start({ tls = false } = {}) {
    const server = await ThrowawayServer.create();
    const postgres = new ThrowawayPostgres(server);
    await server.run(await program('initdb'), '-D data -U postgres -A trust -E UTF8 -N'.split(' '));
    await writeFile(
      server.path('data/pg_hba.conf'),
      'local all postgres trust\n' +
        'host all,replication postgres 127.0.0.1/32 trust\n' +
        `${tls ? 'hostssl' : 'host'} all all 127.0.0.1/32 scram-sha-256\n`,
    );
    if (tls) postgres.ca = await server.makeCertificate();
    await postgres.launch();
    return postgres;
  }

  /** A hot standby that streams from this server. */
  async startStandby() {
    const server = await ThrowawayServer.create();
    const args = ['-d', this.url, ...'-D data -R -c fast -N'.split(' ')];
    await server.run(await program('pg_basebackup'), args);
    const standby = new ThrowawayPostgres(server);
    await standby.launch();
    return standby;
  }

  get url() {
    return `postgres://postgres@127.0.0.1:${this.server.port}/postgres`;
  }

  get socketDirectory() {
    return this.server.directory;
  }

  /** Runs one statement on a connection of its own, and gives its rows. */
  async query(sql: string): Promise<any[]> {
    const client = new pg.Client(this.url).on('error', () => {});
    try {
      await client.connect();
      return (await client.query(sql)).rows;
    } finally {
      await client.end();
    }
  }

  /** Makes open and new sessions read-only, or writable again, without closing any. */
  async setReadOnly(isReadOnly: boolean) {
    const value = isReadOnly ? 'on' : 'off';
    await this.query(`ALTER SYSTEM SET default_transaction_read_only = ${value}`);
    await this.query('SELECT pg_reload_conf()');
    await this.waitFor(`current_setting('default_transaction_read_only') = '${value}'`);
  }

  waitFor(condition: string) {
    return until(async () => {
      if ((await this.query(`SELECT WHERE ${condition}`)).length === 0) {
        throw new Error(`Still false: ${condition}`);
      }
    }, 20_000);
  }

  async setReplaying(isReplaying: boolean) {
    await this.query(`SELECT pg_wal_replay_${isReplaying ? 'resume' : 'pause'}()`);
    if (!isReplaying) await this.waitFor("pg_get_wal_replay_pause_state() = 'paused'");
  }

  /** Ends a standby's stream from its primary, or given the primary starts it again. */
  async streamFrom(primary: ThrowawayPostgres | undefined) {
    await this.query(`ALTER SYSTEM SET primary_conninfo = '${primary?.url ?? ''}'`);
    await this.query('SELECT pg_reload_conf()');
    await this.waitFor(`${primary ? '' : 'NOT'} EXISTS (SELECT FROM pg_stat_wal_receiver)`);
  }

  setFrozen(isFrozen: boolean) {
    return this.server.setFrozen(isFrozen);
  }

  /** Ends it at once, and keeps its data for `launch()`. */
  kill() {
    return this.server.stop('SIGQUIT');
  }

  stop() {
    return this.server.remove('SIGQUIT');
  }

  async launch() {
    const { server, ca } = this;
    const settings = [
      `port=${server.port}`,
      'listen_addresses=127.0.0.1',
      `unix_socket_directories=${this.socketDirectory}`,
      'fsync=off',
      'wal_keep_size=64MB',
      'wal_retrieve_retry_interval=200ms',
      'shared_buffers=16MB',
      ...(ca ? ['ssl=on', 'ssl_cert_file=../cert.pem', 'ssl_key_file=../key.pem'] : []),
    ];
    const args = ['-D', 'data', ...settings.flatMap((setting) => ['-c', setting])];
    await server.start(await program('postgres'), args, () => this.query('SELECT 1'));
  }
}

/** A primary and its standby, behind a proxy that stands for the name which an app connects to. */
export class PostgresPair {
  private constructor(
    readonly primary: ThrowawayPostgres,
    readonly standby: ThrowawayPostgres,
    readonly proxy: TcpProxy,
  ) {}

  static async start() {
    const primary = await ThrowawayPostgres.start();
    return new PostgresPair(
      primary,
      await primary.startStandby(),
      await TcpProxy.start(primary.url),
    );
  }

  /** Leads to whichever server is the primary. */
  get url() {
    return this.proxy.url;
  }

  /**
   * Stops writes, lets the standby catch up, promotes it and sends new connections there. No commit
   * is lost. The old primary stays up and read-only, with the connections that it had.
   */
  async switchOver() {
    const { primary, standby } = this;
    await primary.setReadOnly(true);
    // Transactions that began before the change can still write.
    const [{ since }] = await primary.query('SELECT now()::text AS since');
    await primary.waitFor(
      `NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND xact_start < '${since}')`,
    );
    const [{ lsn }] = await primary.query('SELECT pg_current_wal_flush_lsn() AS lsn');
    await standby.waitFor(`pg_last_wal_replay_lsn() >= '${lsn}'`);
    await standby.query('SELECT pg_promote()');
    this.proxy.retarget(standby.url);
  }

  async stop() {
    await Promise.all([this.proxy.close(), this.primary.stop(), this.standby.stop()]);
  }
}
