/** Stops at the first quote, comment or parameter, so that no value can get into a log. */
const SUMMARY =
  /^\s*(?:(update)|([a-z]+)\b(?:[^'$#/-]{0,600}?\b(from|into))?)(?:\s+([a-z_"`][\w."`]{0,80}))?/i;

function summarise(text: string): string {
  const [, update, verb = update, preposition, table] = SUMMARY.exec(text) ?? [];
  const words = [verb, preposition].filter(Boolean).join(' ').toUpperCase();
  return table && (update || preposition) ? `${words} ${table.replace(/["`]/g, '')}` : words;
}

/** As in `createPgPool: SELECT FROM orders`, for a lease that no call or route has named. */
export function nameAfterStatement(maker: string, text: string): string {
  const summary = summarise(text);
  return summary ? `${maker}: ${summary}` : maker;
}
