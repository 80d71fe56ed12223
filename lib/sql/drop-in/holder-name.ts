/** Stops at the first quote, comment or parameter, so that no value can get into a log. */
const SUMMARY =
  /^\s*(?:(update)|([a-z]+)\b(?:(?:[^'"$#/-]|"[^"\\]{0,80}"){0,600}?\b(from|into)\b)?)(?:\s+([a-z_"`][\w."`]{0,80}))?/i;

const MAX_KNOWN = 500;
const MAX_KNOWN_LENGTH = 2000;

function summarise(text: string): string {
  const [, update, verb = update, preposition, table] = SUMMARY.exec(text) ?? [];
  const words = [verb, preposition].filter(Boolean).join(' ').toUpperCase();
  return table && (update || preposition) ? `${words} ${table.replace(/["`]/g, '')}` : words;
}

/** Gives names such as `createPgPool: SELECT FROM orders`, for leases that no call or route has named. */
export function holderNamer(maker: string): (text: string | undefined) => string {
  const known = new Map<string, string>();
  return (text) => {
    if (!text) return maker;
    let name = known.get(text);
    if (name !== undefined) return name;
    const summary = summarise(text);
    name = summary ? `${maker}: ${summary}` : maker;
    if (known.size >= MAX_KNOWN) known.clear();
    if (text.length <= MAX_KNOWN_LENGTH) known.set(text, name);
    return name;
  };
}
