// Fails if more than three files of lib/ import each other in a circle, or any of lib/sql or
// lib/context. Type imports count.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';

const MOST_FILES = 3;

const files = readdirSync('lib', { recursive: true })
  .map((name) => join('lib', name))
  .filter((path) => /\.c?ts$/.test(path));

const imports = new Map(
  files.map((path) => [
    path,
    ts
      .preProcessFile(readFileSync(path, 'utf8'))
      .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
      .map(({ fileName }) => join(dirname(path), fileName).replace(/js$/, 'ts'))
      .filter((target) => existsSync(target)),
  ]),
);

function reachableFrom(path) {
  const reached = new Set([path]);
  for (const each of reached) for (const next of imports.get(each) ?? []) reached.add(next);
  return reached;
}

const reach = new Map(files.map((path) => [path, reachableFrom(path)]));
const circles = new Map(
  files
    .map((path) =>
      files.filter((other) => reach.get(path).has(other) && reach.get(other).has(path)),
    )
    .map((circle) => [circle[0], circle]),
);
const sizes = [...circles.values()].map(({ length }) => length);
for (const circle of circles.values()) {
  const most = circle.some((path) => /^lib.(sql|context)\b/.test(path)) ? 1 : MOST_FILES;
  if (circle.length <= most) continue;
  console.error(`These import each other:\n  ${circle.join('\n  ')}`);
  process.exitCode = 1;
}
console.log(`${files.length} files, and the largest import circle has ${Math.max(...sizes)}`);
