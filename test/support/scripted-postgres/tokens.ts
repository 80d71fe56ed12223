import { NOT_SCRIPTED, SqlError } from './sql-error.js';

const TOKEN = /\s+|--[^\r\n]*|('(?:[^']|'')*'|"[^"]*"|[\w$.]+|::|[^])/y;

function endOfComment(text: string, start: number) {
  let depth = 0;
  for (const { 0: mark, index } of text.slice(start).matchAll(/\/\*|\*\//g)) {
    depth += mark === '/*' ? 1 : -1;
    if (depth === 0) return start + index + 2;
  }
  throw new SqlError('42601', 'unterminated /* comment');
}

/** The statements of a text, without comments. Words are folded to lower case. */
export function statementsIn(text: string): Tokens[] {
  const statements: string[][] = [[]];
  for (let at = 0; at < text.length;) {
    if (text.startsWith('/*', at)) {
      at = endOfComment(text, at);
      continue;
    }
    TOKEN.lastIndex = at;
    const [, token] = TOKEN.exec(text)!;
    at = TOKEN.lastIndex;
    if (token === ';') statements.push([]);
    else if (token) statements.at(-1)!.push(/^['"]/.test(token) ? token : token.toLowerCase());
  }
  return statements.filter((each) => each.length > 0).map((each) => new Tokens(each));
}

/** Reads one statement from left to right. */
export class Tokens {
  private at = 0;

  constructor(private readonly all: string[]) {}

  get isDone() {
    return this.at === this.all.length;
  }

  /** Takes the first of these phrases that comes next, if any does. */
  take(...phrases: string[]): string | undefined {
    const found = phrases.find((phrase) =>
      phrase.split(' ').every((word, index) => this.all[this.at + index] === word),
    );
    this.at += found?.split(' ').length ?? 0;
    return found;
  }

  expect(...phrases: string[]): string {
    return this.take(...phrases) ?? this.refuse();
  }

  next(): string {
    return this.all[this.at++] ?? this.refuse();
  }

  /** A name, or a text in either kind of quotes. */
  name(): string {
    return unquote(this.next());
  }

  list<Item>(read: () => Item): Item[] {
    const items = [read()];
    while (this.take(',')) items.push(read());
    return items;
  }

  refuse(): never {
    throw new SqlError(NOT_SCRIPTED, `not scripted: ${this.all.join(' ')}`);
  }
}

export const unquote = (token: string) =>
  /^['"]/.test(token) ? token.slice(1, -1).replaceAll("''", "'") : token;
