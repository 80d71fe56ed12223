export function load(): unknown {
  return require('ioredis');
}

export function version(): string | undefined {
  // Bundlers take a require() inside a try block as optional.
  try {
    return (require('ioredis/package.json') as { version: string }).version;
  } catch {
    return undefined;
  }
}
