export function load(): unknown {
  return require('mysql2');
}

export function version(): string | undefined {
  // Bundlers take a require() inside a try block as optional.
  try {
    return (require('mysql2/package.json') as { version: string }).version;
  } catch {
    return undefined;
  }
}
