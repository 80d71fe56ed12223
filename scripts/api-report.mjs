// Compares each entry point with its report in api/. With --update, rewrites the reports.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { entryPoints } from './entry-points.mjs';

/** Messages about the extractor's own compiler, and advice that names its own command. */
const NOISE = [
  'console-preamble',
  'console-compiler-version-notice',
  'console-api-report-not-copied',
];

const isUpdate = process.argv.includes('--update');

function matchesReport(build, { name, types }) {
  const declarations = join(build, types);
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve(),
      mainEntryPointFilePath: declarations,
      newlineKind: 'lf',
      compiler: {
        overrideTsconfig: {
          files: [declarations],
          compilerOptions: { module: 'nodenext', types: ['node'], skipLibCheck: true },
        },
      },
      apiReport: {
        enabled: true,
        reportFileName: basename(name),
        reportFolder: resolve('api'),
        reportTempFolder: build,
        // A type that is not exported is still public if an exported one mentions it.
        includeForgottenExports: true,
      },
      tsdocMetadata: { enabled: false },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: { default: { logLevel: 'none' } },
        tsdocMessageReporting: { default: { logLevel: 'none' } },
      },
    },
  });
  return Extractor.invoke(config, {
    localBuild: isUpdate,
    printApiReportDiff: !isUpdate,
    messageCallback(message) {
      message.handled = NOISE.includes(message.messageId);
    },
  }).succeeded;
}

const build = mkdtempSync(join(tmpdir(), 'nestjs-pool-api-'));
try {
  symlinkSync(resolve('node_modules'), join(build, 'node_modules'));
  writeFileSync(join(build, 'package.json'), '{ "name": "nestjs-pool", "type": "module" }');
  const tsc = ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json'];
  const output = ['--emitDeclarationOnly', '--outDir', join(build, 'dist/esm')];
  execFileSync(process.execPath, [...tsc, ...output], { stdio: 'inherit' });

  const changed = entryPoints.filter((entry) => !matchesReport(build, entry));
  for (const { name } of changed) {
    console.error(`${name} differs from its report. If that is meant, run: npm run api:update`);
    process.exitCode = 1;
  }
  console.log(
    `${entryPoints.length - changed.length} of ${entryPoints.length} reports are current`,
  );
} finally {
  rmSync(build, { recursive: true });
}
