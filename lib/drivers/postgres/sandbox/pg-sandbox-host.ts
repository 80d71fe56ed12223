import type { Client, QueryArrayResult } from 'pg';
import { PoolError } from '../../../core/index.js';
import type {
  Objection,
  SandboxHost,
  Session,
  SettingChanges,
  Settings,
  Terms,
} from '../../../sql/sandbox/sandbox-host.interface.js';
import { scan } from '../../../sql/scanner.js';
import type { Statement } from '../../../sql/statement.js';
import { PgConnection } from '../pg-connection.js';
import { pgDriver } from '../pg-driver.js';
import { POSTGRES_SYNTAX } from '../postgres.syntax.js';
import { VirtualPgConnection } from './virtual-pg-connection.js';

const GUARD = 'SAVEPOINT nestjs_pool_statement';
const CHECK_CONSTRAINTS = 'SET CONSTRAINTS ALL IMMEDIATE';

/** A cursor WITH HOLD is read at COMMIT. This one then fails, and the commit with it. */
const BEGIN = `BEGIN;
DECLARE nestjs_pool_sandbox CURSOR WITH HOLD FOR
  SELECT pg_catalog.current_setting('a test sandbox cannot be committed');
SET LOCAL idle_in_transaction_session_timeout = 0; ${CHECK_CONSTRAINTS}`;

/**
 * `ALL DEFERRED` would also put off those that are only deferrable. One may be out of reach, or gone.
 * A rollback restores the modes only if they were set at its own level too, hence the first statement.
 */
const DEFER_CONSTRAINTS = `${CHECK_CONSTRAINTS}; DO $$ DECLARE name text; BEGIN
  FOR name IN SELECT DISTINCT pg_catalog.format('%s.%I', connamespace::regnamespace, conname)
    FROM pg_catalog.pg_constraint WHERE condeferred
  LOOP
    BEGIN EXECUTE 'SET CONSTRAINTS ' || name || ' DEFERRED'; EXCEPTION WHEN OTHERS THEN NULL; END;
  END LOOP;
END $$`;

const UNNAMED =
  'A sandbox cannot end a local setting with its transaction unless it can read its name. Give ' +
  'set_config() the name as a literal or a parameter.';

const OBJECTIONS: Record<Objection, [code: string, message: (savepoint?: string) => string]> = {
  interrupted: ['57014', () => 'canceling statement due to user request'],
  transactionFailed: [
    '25P02',
    () => 'current transaction is aborted, commands ignored until end of transaction block',
  ],
  noTransaction: ['25P01', () => 'SAVEPOINT can only be used in transaction blocks'],
  noSavepoint: ['3B001', (savepoint) => `savepoint "${savepoint}" does not exist`],
};

/** The app's type parsers and its `query_timeout` are not for the sandbox's own statements. */
const OWN = {
  rowMode: 'array',
  types: { getTypeParser: () => String },
  query_timeout: 2 ** 31 - 1,
};

function maySet(text: string): boolean {
  return (
    /set_config/i.test(text) ||
    scan(text, POSTGRES_SYNTAX).some(({ head }) => /^(?:re)?set\b/i.test(head))
  );
}

/**
 * Each statement runs under a savepoint, so that a failure leaves the real transaction usable, and with
 * its own connection's settings in place of the last one's.
 */
export class PgSandboxHost implements SandboxHost {
  readonly connection: PgConnection;
  readonly syntax = POSTGRES_SYNTAX;
  readonly isStrict = true;
  readonly deferConstraints = DEFER_CONSTRAINTS;
  readonly checkConstraints = CHECK_CONSTRAINTS;
  readonly leavesTraces = /\bpg_(?:try_)?advisory_lock|^\s*(?:prepare|deallocate)\s/i;
  /** The settings that differ between callers, with what they are for one that has not made them. */
  private readonly defaults = new Map<string, string | null>();
  /** Those of them that the running statement may make. Any other stays on the connection. */
  private watched: { name: string; isLocal: boolean; before: string | null }[] = [];

  private sender: Client | undefined = undefined;
  private readonly onNotice = (notice: unknown) => this.sender?.emit('notice', notice);

  constructor(private readonly client: Client) {
    this.connection = PgConnection.of(client);
  }

  async begin(): Promise<void> {
    await this.run(BEGIN);
    this.client.on('notice', this.onNotice);
  }

  async rollback(): Promise<void> {
    this.client.off('notice', this.onNotice);
    await this.run('ROLLBACK');
  }

  run(text: string): Promise<QueryArrayResult<(string | null)[]>> {
    return this.connection.forward({ ...OWN, text }) as ReturnType<typeof this.run>;
  }

  createVirtual(session: Session): VirtualPgConnection {
    return new VirtualPgConnection(this.connection, session);
  }

  async before(
    statement: Statement,
    { isReadOnly, settings }: Terms,
    sender: Client,
  ): Promise<void> {
    this.sender = sender;
    this.watched = [];
    const readOnly = isReadOnly ? ['SET TRANSACTION READ ONLY'] : [];
    await this.run([GUARD, ...this.statementsFor(settings), ...readOnly].join(';'));

    const local = this.connection.localSettings.namesIn(statement);
    if (local.includes(undefined)) throw new PoolError('SANDBOX_REFUSED', undefined, UNNAMED);
    const others = maySet(statement.text ?? '') ? this.defaults.keys() : [];
    const names = [...new Set([...(local as string[]), ...others])];
    const before = await this.read(names);
    this.watched = names.map((name, at) => ({
      name,
      isLocal: local.includes(name),
      before: before[at]!,
    }));
  }

  async after(error: unknown): Promise<SettingChanges | undefined> {
    if (error) {
      await this.run(`ROLLBACK TO ${GUARD}; RELEASE ${GUARD}`);
      return undefined;
    }
    const values = await this.read(this.watched.map(({ name }) => name));
    await this.run(`RELEASE ${GUARD}`);
    const changes = { local: [] as Settings[number][], session: [] as Settings[number][] };
    for (const [at, { name, isLocal, before }] of this.watched.entries()) {
      if (values[at] === before) continue;
      if (!this.defaults.has(name)) this.defaults.set(name, before);
      changes[isLocal ? 'local' : 'session'].push([name, values[at]!]);
    }
    return changes;
  }

  errorFor(objection: Objection, savepoint?: string): Error {
    const [code, message] = OBJECTIONS[objection];
    const error = new (pgDriver.load().DatabaseError)(message(savepoint), 0, 'error');
    return Object.assign(error, { code, severity: 'ERROR' });
  }

  /** The last caller's role goes first, as it may lack the right to undo the rest. */
  private statementsFor(settings: Settings): string[] {
    const { defaults } = this;
    const known = [...defaults].sort(([a], [b]) => Number(b === 'role') - Number(a === 'role'));
    for (const [name] of settings) if (!defaults.has(name)) defaults.set(name, null);
    const calls = [...known, ...settings].map(
      ([name, value]) => `pg_catalog.set_config(${this.quote(name)}, ${this.quote(value)}, true)`,
    );
    return calls.length > 0 ? [`SELECT ${calls.join(', ')}`] : [];
  }

  private async read(names: string[]): Promise<(string | null)[]> {
    if (names.length === 0) return [];
    const calls = names.map((name) => `pg_catalog.current_setting(${this.quote(name)}, true)`);
    return (await this.run(`SELECT ${calls.join(', ')}`)).rows[0]!;
  }

  private quote(value: string | null): string {
    return value === null ? 'NULL' : this.client.escapeLiteral(value);
  }
}
