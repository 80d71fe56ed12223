import { SqlError } from './sql-error.js';

export type Value = string | null;
export type Settings = Record<string, Value>;
/** The one table, `(id int PRIMARY KEY, n int)`, under whatever name it is asked for. */
export type Rows = Map<number, Value>;

/** What a rollback brings back. */
interface State {
  /** A transaction's writes. `undefined` is a deleted row. */
  writes: Map<number, Value | undefined>;
  settings: Settings;
  localSettings: Settings;
}

const DEFAULTS: Settings = {
  role: 'none',
  default_transaction_isolation: 'read committed',
  default_transaction_read_only: 'off',
};
const MODES = ['transaction_isolation', 'transaction_read_only'];

/** One connection's transaction, savepoints and settings. It reads committed rows, and takes no locks. */
export class Session {
  /** As in ReadyForQuery: idle, in a transaction, or in one that has failed. */
  status: 'I' | 'T' | 'E' = 'I';
  private state: State = { writes: new Map(), settings: {}, localSettings: {} };
  /** Also set for the implicit transaction of statements outside a BEGIN. */
  private start: State | undefined;
  private savepoints: { name: string; state: State }[] = [];

  constructor(
    readonly pid: number,
    private readonly committed: Rows,
  ) {}

  /** Called before each statement. */
  enter() {
    if (this.start) return;
    this.start = structuredClone(this.state);
    for (const mode of MODES) this.state.localSettings[mode] = this.setting(`default_${mode}`)!;
  }

  /** Called at a Sync, and at the end of a simple query. */
  leave() {
    if (this.status === 'I') this.end('commit');
  }

  fail() {
    if (this.status === 'I') this.end('rollback');
    else this.status = 'E';
  }

  begin() {
    this.status = 'T';
  }

  /** Returns what it came to, since the COMMIT of a failed transaction rolls back. */
  end(wanted: 'commit' | 'rollback', chains = false) {
    if (chains) this.assertInTransaction('AND CHAIN');
    const outcome = this.status === 'E' ? 'rollback' : wanted;
    const modes = MODES.map((mode) => [mode, this.setting(mode)!]);
    if (outcome === 'commit') this.applyTo(this.committed);
    const { settings } = outcome === 'commit' ? this.state : (this.start ?? this.state);
    this.state = { writes: new Map(), settings, localSettings: {} };
    this.start = undefined;
    this.savepoints = [];
    this.status = 'I';
    if (chains) {
      this.enter();
      this.begin();
      Object.assign(this.state.localSettings, Object.fromEntries(modes));
    }
    return outcome;
  }

  savepoint(name: string) {
    this.assertInTransaction('SAVEPOINT');
    this.savepoints.push({ name, state: structuredClone(this.state) });
  }

  release(name: string) {
    this.savepoints.length = this.indexOf(name);
  }

  rollBackTo(name: string) {
    this.savepoints.length = this.indexOf(name) + 1;
    this.state = structuredClone(this.savepoints.at(-1)!.state);
    this.status = 'T';
  }

  setting(name: string): Value | undefined {
    return this.state.localSettings[name] ?? this.state.settings[name] ?? DEFAULTS[name];
  }

  /** `null` resets it. A custom setting then reads as an empty text. */
  set(name: string, value: Value, isLocal: boolean) {
    const { settings, localSettings } = this.state;
    const initial = DEFAULTS[name] ?? '';
    // No rollback makes the server forget that a setting exists.
    for (const state of [this.state, this.start!, ...this.savepoints.map((each) => each.state)])
      state.settings[name] ??= initial;
    delete localSettings[name];
    return ((isLocal || MODES.includes(name) ? localSettings : settings)[name] = value ?? initial);
  }

  resetAll() {
    for (const name of Object.keys(this.state.settings))
      if (name !== 'role' && !MODES.includes(name)) this.set(name, null, false);
  }

  rows(): Rows {
    return this.applyTo(new Map(this.committed));
  }

  insert(id: number, n: Value) {
    this.assertWritable();
    if (this.rows().has(id))
      throw new SqlError('23505', 'duplicate key value violates unique constraint');
    this.state.writes.set(id, n);
  }

  delete(ids: number[]) {
    this.assertWritable();
    for (const id of ids) this.state.writes.set(id, undefined);
  }

  private applyTo(rows: Rows) {
    for (const [id, n] of this.state.writes) {
      if (n === undefined) rows.delete(id);
      else rows.set(id, n);
    }
    return rows;
  }

  private indexOf(name: string) {
    this.assertInTransaction('a savepoint');
    const index = this.savepoints.findLastIndex((each) => each.name === name);
    if (index < 0) throw new SqlError('3B001', `savepoint "${name}" does not exist`);
    return index;
  }

  private assertInTransaction(what: string) {
    if (this.status === 'I')
      throw new SqlError('25P01', `${what} can only be used in transaction blocks`);
  }

  private assertWritable() {
    if (this.setting('transaction_read_only') === 'on')
      throw new SqlError('25006', 'cannot write in a read-only transaction');
  }
}
