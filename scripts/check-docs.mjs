// Type-checks each ```ts block of the README and docs/ as a module of its own, against lib/.
// A `ts fragment` block needs an ORM or the app's own classes, and is left out.
import { readdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import ts from 'typescript';

const BLOCK = /^ *(`{3,})(?:ts|typescript)\n([^]*?)^ *\1/gm;

/** Each block is padded with empty lines, so that an error has the line number of the page. */
function blocksOf(page) {
  const text = readFileSync(page, 'utf8').replaceAll('\r\n', '\n');
  return [...text.matchAll(BLOCK)].map(({ index, 2: code }) => {
    const line = text.slice(0, index).split('\n').length;
    return [resolve(`${page}.${line}.ts`), '\n'.repeat(line) + code];
  });
}

const pages = ['.', 'docs']
  .flatMap((folder) => readdirSync(folder).map((name) => `${folder}/${name}`))
  .filter((path) => path.endsWith('.md'));
const blocks = new Map(pages.flatMap(blocksOf));

const { config } = ts.readConfigFile('tsconfig.json', (path) => ts.sys.readFile(path));
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, resolve());
const host = ts.createCompilerHost(options);
host.readFile = (path) => blocks.get(resolve(path)) ?? ts.sys.readFile(path);
const program = ts.createProgram([...blocks.keys()], options, host);

const errors = [...blocks.keys()].flatMap((path) =>
  ts.getPreEmitDiagnostics(program, program.getSourceFile(path)),
);
process.stderr.write(ts.formatDiagnostics(errors, host).replaceAll(/\.md\.\d+\.ts/g, '.md'));
console.log(`${blocks.size} examples in ${pages.length} pages, ${errors.length} errors`);
if (errors.length > 0 || blocks.size === 0) process.exitCode = 1;
