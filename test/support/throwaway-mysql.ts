import mysql from 'mysql2/promise';
import { ThrowawayServer } from './throwaway-server.js';

/**
 * A server of a test's own, with TLS and a Unix socket. It is Oracle MySQL if `MYSQLD` has the path
 * of its `mysqld`, and MariaDB otherwise. Its default character set is not the driver's.
 */
export class ThrowawayMysql {
  private constructor(
    private readonly server: ThrowawayServer,
    readonly ca: string,
    private readonly binlog: boolean,
  ) {}

  static async start({ binlog = false } = {}) {
    const server = await ThrowawayServer.create();
    const common = ['--no-defaults', `--datadir=${server.path('data')}`];
    if (process.env.MYSQLD) {
      await server.run(process.env.MYSQLD, [...common, '--initialize-insecure']);
    } else {
      const own = ['--auth-root-authentication-method=normal', '--skip-test-db'];
      await server.run('mariadb-install-db', [...common, ...own]);
    }
    const instance = new ThrowawayMysql(server, await server.makeCertificate(), binlog);
    await instance.launch();
    await instance.query('CREATE DATABASE test');
    return instance;
  }

  /** A replica of what this server, which needs `binlog`, does from now on. It is not read-only. */
  async startReplica() {
    const replica = await ThrowawayMysql.start();
    const isOracle = !!process.env.MYSQLD;
    const [log] = await this.query(`SHOW ${isOracle ? 'BINARY LOG' : 'MASTER'} STATUS`);
    const change =
      `CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = ${this.server.port}, ` +
      `MASTER_USER = 'root', MASTER_LOG_FILE = '${log.File}', MASTER_LOG_POS = ${log.Position}`;
    await replica.query(
      isOracle
        ? change.replace('MASTER', 'REPLICATION SOURCE').replaceAll('MASTER', 'SOURCE')
        : change,
    );
    await replica.query('START REPLICA');
    return replica;
  }

  get url() {
    return `mysql://root@127.0.0.1:${this.server.port}/test`;
  }

  get socketPath() {
    return this.server.path('socket');
  }

  /** Runs one statement on a connection of its own, and gives its rows. */
  async query(sql: string): Promise<any> {
    const connection = await mysql.createConnection({ socketPath: this.socketPath, user: 'root' });
    return (await connection.query(sql).finally(() => connection.end()))[0];
  }

  async setReplaying(isReplaying: boolean) {
    await this.query(`${isReplaying ? 'START' : 'STOP'} REPLICA SQL_THREAD`);
  }

  /** Ends a replica's stream from its primary, or given the primary starts it again. */
  async streamFrom(primary: ThrowawayMysql | undefined) {
    await this.query(`${primary ? 'START' : 'STOP'} REPLICA IO_THREAD`);
  }

  setFrozen(isFrozen: boolean) {
    return this.server.setFrozen(isFrozen);
  }

  /** Ends it at once, and keeps its data for `launch()`. */
  kill() {
    return this.server.stop('SIGKILL');
  }

  async restart() {
    await this.kill();
    await this.launch();
  }

  stop() {
    return this.server.remove('SIGKILL');
  }

  launch() {
    const { server } = this;
    const args = [
      '--no-defaults',
      `--datadir=${server.path('data')}`,
      `--socket=${this.socketPath}`,
      `--port=${server.port}`,
      '--bind-address=127.0.0.1',
      `--ssl-cert=${server.path('cert.pem')}`,
      `--ssl-key=${server.path('key.pem')}`,
      '--character-set-server=latin1',
      '--innodb-flush-log-at-trx-commit=0',
      `--server-id=${server.port}`,
      '--relay-log=relay',
      this.binlog ? '--log-bin=binlog' : '--skip-log-bin',
      '--loose-mysqlx=OFF',
    ];
    return server.start(process.env.MYSQLD ?? '/usr/sbin/mariadbd', args, () => this.query('DO 0'));
  }
}
