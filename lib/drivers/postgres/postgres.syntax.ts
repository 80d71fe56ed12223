import { endOf, endOfQuote, type Syntax } from '../../sql/scanner.js';

const DOLLAR_TAG = /\$(?:[a-z_\x80-\uffff][\w\x80-\uffff]{0,200})?\$/iy;
const NAME_CHARACTER = /[\w$\x80-\uffff]/;
const LINE_END = /[\n\r]|$/g;
const ROUTINE = /^create (?:or replace )?(?:function|procedure)\b/i;

/** These nest. */
function endOfBlockComment(text: string, at: number): number {
  for (let next = at, depth = 0; next < text.length; next++) {
    if (text.startsWith('/*', next)) [depth, next] = [depth + 1, next + 1];
    else if (text.startsWith('*/', next)) [depth, next] = [depth - 1, next + 1];
    if (depth === 0) return next + 1;
  }
  return text.length;
}

const followsName = (text: string, at: number) => NAME_CHARACTER.test(text[at - 1] ?? '');

export const POSTGRES_SYNTAX: Syntax = {
  nameQuote: '"',
  controlWord: /begin|start|commit|end|rollback|abort|savepoint|set|prepare/iy,
  implicitCommit: /^prepare transaction\b(?! as\b| ?\()/i,

  skipComment(text, at) {
    const character = text[at];
    if (character === '/' && text[at + 1] === '*') return endOfBlockComment(text, at);
    if (character !== '-' || text[at + 1] !== '-') return at;
    LINE_END.lastIndex = at;
    return LINE_END.exec(text)!.index;
  },

  skipQuoted(text, at) {
    const character = text[at];
    if (character === '"') return endOfQuote(text, at, false);
    if (character === "'") {
      const hasEscapes = text[at - 1]?.toLowerCase() === 'e' && !followsName(text, at - 1);
      return endOfQuote(text, at, hasEscapes);
    }
    if (character !== '$' || followsName(text, at)) return at;
    DOLLAR_TAG.lastIndex = at;
    const tag = DOLLAR_TAG.exec(text)?.[0];
    return tag ? endOf(tag, text, at + tag.length) : at;
  },

  isCompound: (head, source) => ROUTINE.test(head) && /\bbegin\s+atomic\b/i.test(source),
};
