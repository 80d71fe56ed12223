import { randomUUID } from 'node:crypto';
import type { Connection } from 'mysql2/promise';
import type {
  Objection,
  SandboxHost,
  Session,
  Terms,
} from '../../../sql/sandbox/sandbox-host.interface.js';
import { scan } from '../../../sql/scanner.js';
import type { Statement } from '../../../sql/statement.js';
import { MysqlConnection } from '../mysql-connection.js';
import { MYSQL_SYNTAX } from '../mysql.syntax.js';
import { VirtualMysqlConnection } from './virtual-mysql-connection.js';

const WRITE = /^(?:insert|update|delete|replace|load)\b/i;

function serverError(errno: number, code: string, sqlState: string, sqlMessage: string): Error {
  return Object.assign(new Error(sqlMessage), { errno, code, sqlState, sqlMessage });
}

/**
 * The real transaction is an XA one, in which the server refuses whatever would commit. That covers
 * what no reading of a text could find, such as DDL in a procedure.
 */
export class MysqlSandboxHost implements SandboxHost {
  readonly connection: MysqlConnection;
  readonly syntax = MYSQL_SYNTAX;
  readonly isStrict = false;
  readonly forbidden = /^xa\b|^set (?!@\w)[^']*\bautocommit ?:?= ?(?:0|off|false)\b/i;
  readonly leavesTraces = /\b(?:temporary\s+table|get_lock)\b|^\s*(?:set|use|prepare)\s|@\w+\s*:=/i;
  private readonly id = `'nestjs-pool:${randomUUID()}'`;

  constructor(connection: Connection) {
    this.connection = MysqlConnection.of(connection);
  }

  async begin(): Promise<void> {
    // MySQL would otherwise refuse temporary tables. MariaDB takes this for a comment.
    await this.run('/*!80029 SET SESSION xa_detach_on_prepare = OFF */');
    // Later statements see what others have committed, and take no gap locks for parallel tests to hit.
    await this.run('SET TRANSACTION ISOLATION LEVEL READ COMMITTED');
    await this.run(`XA START ${this.id}`);
  }

  async rollback(): Promise<void> {
    await this.run(`XA END ${this.id}`);
    await this.run(`XA ROLLBACK ${this.id}`);
  }

  run(text: string): Promise<void> {
    return new Promise((resolve, reject) =>
      this.connection.execute(text, undefined, (error) => (error ? reject(error) : resolve())),
    );
  }

  createVirtual(session: Session): VirtualMysqlConnection {
    return new VirtualMysqlConnection(this.connection, session);
  }

  /** A savepoint cannot be made read-only. */
  async before({ text = '' }: Statement, { isReadOnly }: Terms): Promise<void> {
    if (!isReadOnly || !scan(text, MYSQL_SYNTAX).some(({ head }) => WRITE.test(head))) return;
    const message = 'Cannot execute statement in a READ ONLY transaction';
    throw serverError(1792, 'ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION', '25006', message);
  }

  /** The server undoes a failed statement by itself, but after a deadlock the whole transaction. */
  async after(error: unknown): Promise<undefined> {
    if (error && !(await this.connection.inTransaction())) throw error;
  }

  errorFor(objection: Objection, savepoint?: string): Error | undefined {
    if (objection === 'interrupted')
      return serverError(1317, 'ER_QUERY_INTERRUPTED', '70100', 'Query execution was interrupted');
    if (objection !== 'noSavepoint') return undefined;
    return serverError(
      1305,
      'ER_SP_DOES_NOT_EXIST',
      '42000',
      `SAVEPOINT ${savepoint} does not exist`,
    );
  }
}
