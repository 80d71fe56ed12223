import type { Session, Value } from './session.js';
import { SqlError } from './sql-error.js';
import { type Tokens, unquote } from './tokens.js';

export interface Input {
  session: Session;
  parameters: Value[];
  row?: Record<string, Value>;
}

export interface Expression {
  /** The name of its column in a result. */
  name: string;
  isInteger: boolean;
  evaluate(input: Input): Value;
}

const FUNCTIONS: Record<string, (session: Session, ...args: Value[]) => Value> = {
  set_config: (session, name, value, isLocal) => session.set(name!, value, isLocal === 't'),
  current_setting(session, name, mayBeMissing) {
    const value = session.setting(name!);
    if (value !== undefined || mayBeMissing === 't') return value ?? null;
    throw new SqlError('42704', `unrecognized configuration parameter "${name}"`);
  },
  pg_backend_pid: (session) => String(session.pid),
  nullif: (_, value, other) => (value === other ? null : value),
  decode: (_, hex) => Buffer.from(hex!, 'hex').toString(),
  convert_from: (_, text) => text,
};
const CONSTANTS = { true: 't', false: 'f', null: null };
const COMPARISONS = { '=': (a, b) => a === b, '>': (a, b) => Number(a) > Number(b) };

const unnamed = (evaluate: Expression['evaluate'], isInteger = false): Expression => ({
  name: '?column?',
  isInteger,
  evaluate,
});

export function readExpression(tokens: Tokens): Expression {
  const left = readOperand(tokens);
  if (tokens.take('::')) left.isInteger = tokens.expect('int', 'text') === 'int';
  const operator = tokens.take(...Object.keys(COMPARISONS));
  if (!operator) return left;
  const right = readExpression(tokens);
  return unnamed((input) =>
    COMPARISONS[operator](left.evaluate(input), right.evaluate(input)) ? 't' : 'f',
  );
}

function readOperand(tokens: Tokens): Expression {
  const token = tokens.next();
  if (token.startsWith("'")) return unnamed(() => unquote(token));
  if (token.startsWith('$')) return unnamed(({ parameters }) => parameters[+token.slice(1) - 1]!);
  if (/^\d+$/.test(token)) return unnamed(() => token, true);
  if (token in CONSTANTS) return unnamed(() => CONSTANTS[token]);
  if (token === 'id' || token === 'n')
    return { name: token, isInteger: true, evaluate: ({ row }) => row![token]! };

  const name = token.replace('pg_catalog.', '');
  const call = FUNCTIONS[name] ?? tokens.refuse();
  const args = tokens.take('( )') ? [] : readArguments(tokens);
  return {
    name,
    isInteger: name === 'pg_backend_pid',
    evaluate: (input) => call(input.session, ...args.map((each) => each.evaluate(input))),
  };
}

export function readArguments(tokens: Tokens): Expression[] {
  tokens.expect('(');
  const args = tokens.list(() => readExpression(tokens));
  tokens.expect(')');
  return args;
}
