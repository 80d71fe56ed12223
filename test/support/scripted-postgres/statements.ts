import { type Expression, type Input, readArguments, readExpression } from './expressions.js';
import type { Value } from './session.js';
import { statementsIn, type Tokens } from './tokens.js';

export interface Result {
  tag: string;
  rows?: Value[][];
}

export interface Statement {
  columns?: Pick<Expression, 'name' | 'isInteger'>[];
  /** Whether a failed transaction still takes it. */
  endsFailure?: boolean;
  run(input: Input): Result;
}

const LEVELS = ['read uncommitted', 'read committed', 'repeatable read', 'serializable'];

const command = (tag: string, act: (input: Input) => unknown): Statement => ({
  run: (input) => (act(input), { tag }),
});

const READERS: Record<string, (tokens: Tokens) => Statement> = {
  begin: (tokens) => readBegin(tokens, 'BEGIN'),
  'start transaction': (tokens) => readBegin(tokens, 'START TRANSACTION'),
  commit: (tokens) => readEnd(tokens, 'commit'),
  end: (tokens) => readEnd(tokens, 'commit'),
  'rollback to'(tokens) {
    const name = readSavepoint(tokens);
    return { ...command('ROLLBACK', ({ session }) => session.rollBackTo(name)), endsFailure: true };
  },
  rollback: (tokens) => readEnd(tokens, 'rollback'),
  abort: (tokens) => readEnd(tokens, 'rollback'),
  savepoint(tokens) {
    const name = tokens.name();
    return command('SAVEPOINT', ({ session }) => session.savepoint(name));
  },
  release(tokens) {
    const name = readSavepoint(tokens);
    return command('RELEASE', ({ session }) => session.release(name));
  },
  'set transaction': (tokens) => command('SET', readModes(tokens)),
  set(tokens) {
    const isLocal = tokens.take('local', 'session') === 'local';
    let name = tokens.name();
    while (tokens.take('.')) name += `.${tokens.name()}`;
    tokens.take('=', 'to');
    tokens.take('e');
    const value = tokens.take('default') ? null : tokens.name();
    return command('SET', ({ session }) => session.set(name, value, isLocal));
  },
  'reset all': () => command('RESET', ({ session }) => session.resetAll()),
  reset(tokens) {
    const name = tokens.take('session authorization') ? 'role' : tokens.name();
    return command('RESET', ({ session }) => session.set(name, null, false));
  },
  show(tokens) {
    const name = tokens.name();
    return {
      columns: [{ name, isInteger: false }],
      run: ({ session }) => ({ tag: 'SHOW', rows: [[session.setting(name) ?? null]] }),
    };
  },
  select: readSelect,
  'insert into'(tokens) {
    tokens.name();
    tokens.expect('( id ) values', '( id , n ) values', 'values');
    const values = readArguments(tokens);
    return command('INSERT 0 1', (input) => {
      const [id, n = '0'] = values.map((each) => each.evaluate(input));
      input.session.insert(Number(id), n);
    });
  },
  'delete from'(tokens) {
    tokens.name();
    const matches = readWhere(tokens);
    return {
      run(input) {
        const ids = tableRows(input)
          .filter((row) => matches({ ...input, row }))
          .map(({ id }) => Number(id));
        input.session.delete(ids);
        return { tag: `DELETE ${ids.length}` };
      },
    };
  },
};

/** Like PostgreSQL, it reads the whole text before any of it runs. */
export function parse(text: string): Statement[] {
  return statementsIn(text).map((tokens) => {
    const statement = READERS[tokens.expect(...Object.keys(READERS))]!(tokens);
    return tokens.isDone ? statement : tokens.refuse();
  });
}

function readBegin(tokens: Tokens, tag: string): Statement {
  tokens.take('transaction', 'work');
  const setModes = readModes(tokens);
  return command(tag, (input) => (input.session.begin(), setModes(input)));
}

function readModes(tokens: Tokens) {
  const modes: [string, string][] = [];
  while (!tokens.isDone) {
    const mode = tokens.expect('isolation level', 'read only', 'read write');
    if (mode === 'isolation level') modes.push(['transaction_isolation', tokens.expect(...LEVELS)]);
    else modes.push(['transaction_read_only', mode === 'read only' ? 'on' : 'off']);
    tokens.take(',');
  }
  return ({ session }: Input) => modes.forEach(([name, value]) => session.set(name, value, true));
}

function readEnd(tokens: Tokens, wanted: 'commit' | 'rollback'): Statement {
  tokens.take('transaction', 'work');
  const chains = tokens.take('and chain', 'and no chain') === 'and chain';
  return {
    endsFailure: true,
    run: ({ session }) => ({ tag: session.end(wanted, chains).toUpperCase() }),
  };
}

function readSavepoint(tokens: Tokens) {
  tokens.take('savepoint');
  return tokens.name();
}

function readSelect(tokens: Tokens): Statement {
  if (tokens.take('where')) {
    const condition = readExpression(tokens);
    return {
      columns: [],
      run: (input) => selected(condition.evaluate(input) === 't' ? [[]] : []),
    };
  }
  const columns = tokens.list(() => {
    const column = readExpression(tokens);
    return tokens.take('as') ? { ...column, name: tokens.name() } : column;
  });
  const source = tokens.take('from') ? readSource(tokens) : () => [{}];
  const matches = readWhere(tokens);
  tokens.take('order by id');
  return {
    columns,
    run: (input) =>
      selected(
        source(input)
          .filter((row) => matches({ ...input, row }))
          .map((row) => columns.map((column) => column.evaluate({ ...input, row }))),
      ),
  };
}

const selected = (rows: Value[][]): Result => ({ tag: `SELECT ${rows.length}`, rows });

function readSource(tokens: Tokens): (input: Input) => Record<string, Value>[] {
  if (tokens.name() !== 'generate_series') return tableRows;
  const bounds = readArguments(tokens);
  tokens.expect('n');
  return (input) => {
    const [first, last] = bounds.map((each) => Number(each.evaluate(input))) as [number, number];
    return Array.from({ length: last - first + 1 }, (_, index) => ({ n: String(first + index) }));
  };
}

function readWhere(tokens: Tokens) {
  const condition = tokens.take('where') && readExpression(tokens);
  return (input: Input) => !condition || condition.evaluate(input) === 't';
}

const tableRows = ({ session }: Input) =>
  [...session.rows()].sort(([a], [b]) => a - b).map(([id, n]) => ({ id: String(id), n }));
