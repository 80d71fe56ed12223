import { endOf, endOfQuote, type Syntax } from '../../sql/scanner.js';

const COMMITTERS = [
  'alter|create|drop|rename|truncate|lock|grant|revoke|optimize|repair|flush|reset|backup',
  'install|uninstall|commit|check',
].join('|');
/** These words also start statements that commit nothing. */
const COMMITTING_PHRASES = [
  'analyze (?:no_write_to_binlog |local )?tables?',
  '(?:cache|load) index',
  '(?:start|stop) (?:all )?(?:slave|replica)s?',
  'change (?:master|replication)',
  'set (?:password|default role)',
].join('|');

/** The server runs what is in such a comment, so only its brackets are skipped. */
const EXECUTABLE = /\/\*M?!\d{0,6}/y;
const ROUTINE =
  /^(?:create|alter) (?:or replace )?(?:definer ?=.*?)?(?:aggregate )?\b(?:procedure|function|trigger|event|package)\b/i;
const BLOCK = /^(?:\w+ ?: ?)?(?:begin not atomic|if|case|loop|while|repeat|for|declare)\b/i;

export const MYSQL_SYNTAX: Syntax = {
  nameQuote: '`',
  controlWord: new RegExp(
    `begin|start|stop|rollback|savepoint|set|analyze|cache|load|change|${COMMITTERS}`,
    'iy',
  ),
  implicitCommit: new RegExp(
    `^(?:set statement .*? for )?(?:${COMMITTERS}|${COMMITTING_PHRASES})\\b` +
      '(?! (?:or replace )?temporary\\b| prepare\\b| persist\\b)',
    'i',
  ),

  skipComment(text, at) {
    const character = text[at];
    const isDashes = character === '-' && text[at + 1] === '-' && !(text.charCodeAt(at + 2) > 0x20);
    if (isDashes || character === '#') return endOf('\n', text, at);
    if (character === '*' && text[at + 1] === '/' && text[at + 2] !== '*') return at + 2;
    if (character !== '/' || text[at + 1] !== '*') return at;
    EXECUTABLE.lastIndex = at;
    return EXECUTABLE.test(text) ? EXECUTABLE.lastIndex : endOf('*/', text, at + 2);
  },

  skipQuoted(text, at) {
    const character = text[at];
    const isText = character === "'" || character === '"';
    return isText || character === '`' ? endOfQuote(text, at, isText) : at;
  },

  isCompound: (head) => ROUTINE.test(head) || BLOCK.test(head),
};
