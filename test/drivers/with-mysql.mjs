// Runs a command with MYSQL_URL pointing at a throwaway server. It needs Node 24.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { registerHooks } from 'node:module';
import ts from 'typescript';

// The helpers are TypeScript, and import each other by their compiled names.
const SUPPORT = new URL('../support/', import.meta.url).href;
registerHooks({
  resolve(specifier, context, next) {
    const isSibling = context.parentURL?.startsWith(SUPPORT) && specifier.startsWith('./');
    return next(isSibling ? specifier.replace(/js$/, 'ts') : specifier, context);
  },
  load(url, context, next) {
    if (!url.startsWith(SUPPORT)) return next(url, context);
    const options = { module: ts.ModuleKind.ESNext, target: ts.ScriptTarget.ES2022 };
    const source = ts.transpile(readFileSync(new URL(url), 'utf8'), options);
    return { format: 'module', source, shortCircuit: true };
  },
});
const { ThrowawayMysql } = await import('../support/throwaway-mysql.ts');

const server = await ThrowawayMysql.start();
try {
  const [command, ...args] = process.argv.slice(2);
  const env = { ...process.env, MYSQL_URL: server.url };
  const [code] = await once(spawn(command, args, { env, stdio: 'inherit' }), 'exit');
  process.exitCode = code ?? 1;
} finally {
  await server.stop();
}
