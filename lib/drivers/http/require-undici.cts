export function load(): unknown {
  return require('undici');
}

export function version(): string | undefined {
  // Bundlers take a require() inside a try block as optional.
  try {
    return (require('undici/package.json') as { version: string }).version;
  } catch {
    return undefined;
  }
}
