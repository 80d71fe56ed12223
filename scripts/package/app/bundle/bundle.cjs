// Usage: node bundle.cjs <webpack | esbuild> <folder>. Everything goes into the bundles, minified.
const { copyFileSync } = require('node:fs');
const path = require('node:path');

const [bundler, folder] = process.argv.slice(2);
const ENTRIES = { main: './dist-bundle/bundle/main.js', factories: './try-factories.cjs' };

/** What Nest and the drivers load only if it is installed. */
const ABSENT = [
  '@nestjs/microservices',
  '@nestjs/websockets',
  'class-transformer',
  'pg-native',
  'cardinal',
];

const BUNDLERS = {
  esbuild: () =>
    require('esbuild').build({
      entryPoints: ENTRIES,
      outdir: folder,
      bundle: true,
      minify: true,
      platform: 'node',
      external: ABSENT,
      logLevel: 'error',
    }),

  async webpack() {
    const webpack = require('webpack');
    const resourceRegExp = RegExp(`^(${ABSENT.join('|')})`);
    const stats = await require('node:util').promisify(webpack)({
      mode: 'production',
      target: 'node20',
      entry: ENTRIES,
      output: { path: folder },
      // The drivers are in both bundles, and are minified once.
      optimization: { splitChunks: { chunks: 'all' } },
      plugins: [new webpack.IgnorePlugin({ resourceRegExp })],
    });
    const { errors, warnings } = stats.toJson({ all: false, errors: true, warnings: true });
    const ours = warnings.filter(({ moduleName }) => moduleName?.includes('nestjs-pool/'));
    const problems = [...errors, ...ours].map((each) => `${each.moduleName}: ${each.message}`);
    if (problems.length > 0) throw new Error(problems.join('\n'));
  },
};

copyFileSync(path.join(__dirname, 'tasks.cjs'), path.join(folder, 'tasks.cjs'));
void BUNDLERS[bundler]();
