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
  ) {}

  static async start() {
    const server = await ThrowawayServer.create();
    const common = ['--no-defaults', `--datadir=${server.path('data')}`];
    if (process.env.MYSQLD) {
      await server.run(process.env.MYSQLD, [...common, '--initialize-insecure']);
    } else {
      const own = ['--auth-root-authentication-method=normal', '--skip-test-db'];
      await server.run('mariadb-install-db', [...common, ...own]);
    }
    const instance = new ThrowawayMysql(server, await server.makeCertificate());
    await instance.launch();
    await instance.query('CREATE DATABASE test');
    return instance;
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

  async restart() {
    await this.server.stop('SIGKILL');
    await this.launch();
  }

  stop() {
    return this.server.remove('SIGKILL');
  }

  private launch() {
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
      '--skip-log-bin',
      '--loose-mysqlx=OFF',
    ];
    return server.start(process.env.MYSQLD ?? '/usr/sbin/mariadbd', args, () => this.query('DO 0'));
  }
}
