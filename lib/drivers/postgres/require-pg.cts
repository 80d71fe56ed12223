export function load(): unknown {
  return require('pg');
}

export function version(): string | undefined {
  // Bundlers take a require() inside a try block as optional.
  try {
    return (require('pg/package.json') as { version: string }).version;
  } catch {
    return undefined;
  }
}
