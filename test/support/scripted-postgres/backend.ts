import {
  dataRow,
  errorResponse,
  type Fields,
  int16,
  int32,
  message,
  rowDescription,
  text,
} from './messages.js';
import type { Session, Value } from './session.js';
import { SqlError } from './sql-error.js';
import { parse, type Result, type Statement } from './statements.js';

interface Portal {
  /** Missing for an empty text. */
  statement: Statement | undefined;
  parameters: Value[];
  result?: Result;
}

interface Listener {
  send(bytes: Buffer): void;
  onText(sql: string): void;
  onError(error: SqlError): void;
}

const PARAMETERS = {
  server_version: '16.0',
  client_encoding: 'UTF8',
  standard_conforming_strings: 'on',
  in_hot_standby: 'off',
  default_transaction_read_only: 'off',
};

/** The server's side of the protocol, for one connection. It knows nothing of time. */
export class Backend {
  private readonly prepared = new Map<string, Statement | undefined>();
  private readonly portals = new Map<string, Portal>();
  private unsent: Buffer[] = [];
  private isSkippingToSync = false;

  constructor(
    private readonly session: Session,
    private readonly listener: Listener,
  ) {}

  start() {
    const parameters = Object.entries(PARAMETERS).map((pair) => message('S', ...pair.map(text)));
    const key = message('K', int32(this.session.pid), int32(0));
    this.unsent.push(message('R', int32(0)), ...parameters, key);
    this.ready();
  }

  /** With `interruption`, the message fails with that in place of running. */
  receive(type: string, fields: Fields, interruption?: SqlError) {
    if (type === 'S') return this.ready();
    if (this.isSkippingToSync) return;
    try {
      if (interruption) throw interruption;
      this.handlers[type]!(fields);
    } catch (error) {
      if (!(error instanceof SqlError)) throw error;
      this.session.fail();
      this.listener.onError(error);
      this.unsent.push(errorResponse(error));
      this.isSkippingToSync = true;
      this.flush();
    }
    if (type === 'Q') this.ready();
  }

  private readonly handlers: Record<string, (fields: Fields) => void> = {
    Q: (fields) => this.query(fields.text()),
    P: (fields) => this.prepare(fields.text(), fields.text()),
    B: (fields) => this.bind(fields),
    D: (fields) => this.describe(String(fields.bytes(1)), fields.text()),
    E: (fields) => this.execute(this.portal(fields.text()), fields.int32()),
    C: (fields) => {
      (String(fields.bytes(1)) === 'S' ? this.prepared : this.portals).delete(fields.text());
      this.unsent.push(message('3'));
    },
    H: () => this.flush(),
  };

  private query(sql: string) {
    this.listener.onText(sql);
    this.prepared.delete('');
    this.portals.delete('');
    const statements = parse(sql);
    if (statements.length === 0) this.unsent.push(message('I'));
    for (const statement of statements) {
      this.assertAllowed(statement);
      if (statement.columns) this.unsent.push(rowDescription(statement.columns));
      this.execute({ statement, parameters: [] }, 0);
    }
  }

  private prepare(name: string, sql: string) {
    this.listener.onText(sql);
    const [statement, second] = parse(sql);
    if (second)
      throw new SqlError('42601', 'cannot insert multiple commands into a prepared statement');
    this.assertAllowed(statement);
    if (name && this.prepared.has(name))
      throw new SqlError('42P05', `prepared statement "${name}" already exists`);
    this.prepared.set(name, statement);
    this.unsent.push(message('1'));
  }

  private bind(fields: Fields) {
    const name = fields.text();
    const statement = this.statement(fields.text());
    this.assertAllowed(statement);
    if (name && this.portals.has(name))
      throw new SqlError('42P03', `cursor "${name}" already exists`);
    fields.list(fields.int16);
    this.portals.set(name, { statement, parameters: fields.list(fields.value) });
    this.unsent.push(message('2'));
  }

  private describe(kind: string, name: string) {
    const statement = kind === 'S' ? this.statement(name) : this.portal(name).statement;
    // Parameters have no types here.
    if (kind === 'S') this.unsent.push(message('t', int16(0)));
    this.unsent.push(statement?.columns ? rowDescription(statement.columns) : message('n'));
  }

  private execute(portal: Portal, limit: number) {
    const { statement, parameters } = portal;
    const { session } = this;
    if (!statement) return void this.unsent.push(message('I'));
    this.assertAllowed(statement);
    session.enter();
    const { tag, rows = [] } = (portal.result ??= statement.run({ session, parameters }));
    const batch = rows.splice(0, limit || rows.length);
    const isSuspended = limit > 0 && batch.length === limit;
    this.unsent.push(...batch.map(dataRow), isSuspended ? message('s') : message('C', text(tag)));
  }

  private ready() {
    this.isSkippingToSync = false;
    this.session.leave();
    if (this.session.status === 'I') this.portals.clear();
    this.unsent.push(message('Z', Buffer.from(this.session.status)));
    this.flush();
  }

  private flush() {
    if (this.unsent.length > 0) this.listener.send(Buffer.concat(this.unsent.splice(0)));
  }

  private statement(name: string) {
    if (this.prepared.has(name)) return this.prepared.get(name);
    throw new SqlError('26000', `prepared statement "${name}" does not exist`);
  }

  private portal(name: string) {
    const portal = this.portals.get(name);
    if (!portal) throw new SqlError('34000', `portal "${name}" does not exist`);
    return portal;
  }

  private assertAllowed(statement: Statement | undefined) {
    if (this.session.status === 'E' && statement && !statement.endsFailure)
      throw new SqlError('25P02', 'current transaction is aborted');
  }
}
