const read = (name: string) => process.env[name]?.trim() || undefined;

function refuse(name: string, allowed: string): never {
  throw new Error(`${name} must be ${allowed}.`);
}

function readPort(name: string): number {
  const port = read(name) ?? '3000';
  return /^\d+$/.test(port) && +port < 65536 ? +port : refuse(name, 'a number from 0 to 65535');
}

/** It becomes part of SQL statements, so it has to be a plain identifier. */
function readNamespace(name: string): string {
  const namespace = read(name)?.toLowerCase() ?? 'nestjs_pool_sample';
  return /^[a-z_]\w{0,39}$/.test(namespace)
    ? namespace
    : refuse(name, 'up to 40 letters, digits or underscores, and not start with a digit');
}

/** pg would let the URL's `options` replace the ones that keep the sample in its own schemas. */
function readDatabaseUrl(name: string): string | undefined {
  const url = read(name);
  return url && /[?&]options=/.test(url) ? refuse(name, 'a URL without "options"') : url;
}

export const settings = {
  host: read('HOST') ?? '127.0.0.1',
  port: readPort('PORT'),
  namespace: readNamespace('SAMPLE_NAMESPACE'),
  databaseUrl: readDatabaseUrl('DATABASE_URL'),
  replicaUrl: readDatabaseUrl('REPLICA_URL'),
  tenantsDatabaseUrl: readDatabaseUrl('TENANTS_DATABASE_URL'),
  redisUrl: read('REDIS_URL'),
};
