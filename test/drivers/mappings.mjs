import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const { dependencies } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));

/**
 * Jest mappings that swap in this package's `oldest` or `newest` drivers. A driver with no such
 * alias here stays the root package's.
 */
export function driverMappings(set) {
  if (!set) return {};
  const aliases = Object.keys(dependencies).filter((alias) => alias.endsWith(`-${set}`));
  if (aliases.length === 0) throw new Error(`DRIVERS is "${set}", but must be oldest or newest.`);
  return Object.fromEntries(
    aliases.map((alias) => [
      `^${alias.slice(0, -set.length - 1)}(/.*)?$`,
      `${fileURLToPath(new URL(`node_modules/${alias}`, import.meta.url))}$1`,
    ]),
  );
}
