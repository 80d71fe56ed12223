import { driverMappings } from './test/drivers/mappings.mjs';

const project = (displayName, pattern) => ({
  displayName,
  testMatch: [`<rootDir>/test/**/${pattern}`],
  // These have their own dependencies and their own commands.
  testPathIgnorePatterns: ['/node_modules/', '<rootDir>/test/(orms|clients)/'],
  modulePathIgnorePatterns: ['/dist/(esm|cjs)/package.json'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '^.+\\.c?ts$': ['ts-jest', { useESM: true }] },
  moduleNameMapper: {
    ...driverMappings(process.env.DRIVERS),
    '^nestjs-pool$': '<rootDir>/lib/index.ts',
    '^nestjs-pool/otel$': '<rootDir>/lib/telemetry/index.ts',
    '^nestjs-pool/(core|testing|admin|prisma)$': '<rootDir>/lib/$1/index.ts',
    '^nestjs-pool/(typeorm|knex|mikro-orm)$': '<rootDir>/lib/orms/$1/index.ts',
    '^nestjs-pool/(.+)$': '<rootDir>/lib/drivers/$1/index.ts',
    '^(\\.{1,2}/.*)\\.js$': '$1',
    '^(\\./require-\\w+)\\.cjs$': '$1.cts',
    // Fastify's middleware plugin requires an ESM-only version, which jest cannot load before Node 24.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp',
  },
});

export default {
  testTimeout: 30_000,
  // A worker keeps each file's modules and async contexts, and gets slower with every file.
  workerIdleMemoryLimit: '600MB',
  maxWorkers: 2,
  projects: [
    project('unit', '*.spec.ts'),
    project('e2e', '*.e2e-spec.ts'),
    project('integration', '*.integration-spec.ts'),
  ],
};
