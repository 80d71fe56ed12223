export interface TransactionStatement {
  command: 'BEGIN' | 'COMMIT' | 'ROLLBACK';
  /** What follows a BEGIN, such as `isolation level serializable`. */
  modes: string;
}

const COMMENT = /--[^\n]*|\/\*.*?\*\//gs;
const STATEMENT =
  /^\s*(?:(begin|start)|(commit|end)|rollback|abort)\b(?:\s+(?:work|transaction)\b)?([\w\s,]*)(?:;\s*)?$/i;

/** Recognises a lone statement that opens or ends a whole transaction. Savepoints are not such. */
export function parseTransactionStatement(query: unknown): TransactionStatement | undefined {
  const text = typeof query === 'string' ? query : (query as { text?: unknown } | null)?.text;
  // Ordinary statements, which can be long, are let through on their first word.
  if (
    typeof text !== 'string' ||
    !/^\s*(begin|start|commit|end|rollback|abort|--|\/\*)/i.test(text)
  ) {
    return undefined;
  }

  const match = STATEMENT.exec(text.replace(COMMENT, ' '));
  if (!match) return undefined;
  const [, begins, commits, rest = ''] = match;
  const modes = rest.trim();
  if (begins) return { command: 'BEGIN', modes };
  return modes ? undefined : { command: commits ? 'COMMIT' : 'ROLLBACK', modes };
}
