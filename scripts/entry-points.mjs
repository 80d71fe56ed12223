import { readFileSync } from 'node:fs';
import { posix } from 'node:path';

export const manifest = JSON.parse(readFileSync(new URL('../package.json', import.meta.url)));

/** What users can import, such as `nestjs-pool/core`, each with the path of its declarations. */
export const entryPoints = Object.entries(manifest.exports)
  .filter(([, target]) => target.types)
  .map(([path, { types }]) => ({ name: posix.join(manifest.name, path), types: types.import }));
