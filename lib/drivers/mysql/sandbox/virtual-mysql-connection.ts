import type { Connection } from 'mysql2/promise';
import { PoolError } from '../../../core/index.js';
import { noop } from '../../../core/utils/promises.js';
import type { Session } from '../../../sql/sandbox/sandbox-host.interface.js';
import { shadowOf } from '../../../sql/sandbox/shadow.js';
import type { SessionState } from '../../../sql/sql-connection.js';
import type { Done, Statement } from '../../../sql/statement.js';
import { type Command, type CoreConnection, kindOf } from '../core-connection.js';
import { MysqlConnection } from '../mysql-connection.js';
import { MysqlStatement } from '../mysql-statement.js';

/** Looks like the real connection, whose socket its statements and its `end()` cannot reach. */
function virtualConnection(real: MysqlConnection, session: Session): Connection {
  const close = (callback?: () => void) => void session.close().then(callback);
  const core: CoreConnection = shadowOf(real.core, {
    stream: shadowOf(real.core.stream),
    addCommand(command: Command) {
      const kind = kindOf(command);
      if (kind) session.submit(new MysqlStatement(command, kind === 'reset'), noop);
      else real.forward(command);
      return command;
    },
    // A prepared statement runs on the connection that it remembers.
    prepare(sql: string, callback?: (error: unknown, prepared?: object) => void) {
      return real.core.prepare.call(core, sql, (error, prepared) =>
        callback?.(error, prepared && Object.create(prepared, { _connection: { value: core } })),
      );
    },
    pause: () => real.core.pause(),
    resume: () => real.core.resume(),
    end: close,
    close,
    destroy: close,
  });
  return core.promise();
}

/** What a sandbox lends in place of a mysql2 connection. */
export class VirtualMysqlConnection extends MysqlConnection {
  constructor(
    private readonly real: MysqlConnection,
    private readonly virtual: Session,
  ) {
    super(virtualConnection(real, virtual));
    this.onOpened(real.origin);
  }

  override get isPipelined(): boolean {
    return false;
  }

  override send(statement: Statement, done: Done): void {
    this.noteSent(statement.text);
    this.virtual.submit(statement, done);
  }

  override stop(ended: Promise<void>, needsServer: () => boolean): Promise<void> {
    this.virtual.stop(needsServer);
    return ended;
  }

  override async inTransaction(): Promise<boolean> {
    await this.virtual.idle();
    return this.virtual.status !== 'idle';
  }

  /** A commit that the sandbox refuses has certainly not happened. */
  override isRefusal(error: unknown): boolean {
    return error instanceof PoolError || this.real.isRefusal(error);
  }

  protected override sessionState(): SessionState {
    return { ...super.sessionState(), state: this.virtual.activity };
  }
}
