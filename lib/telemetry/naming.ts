/** The names under which one kind of pool is reported. */
export interface Naming {
  /** Begins the name of each metric. */
  prefix: string;
  /** What the pool holds, for units and descriptions. */
  noun: string;
  poolAttribute: string;
}

/** OpenTelemetry's semantic conventions, which are meant for databases alone. */
export const DATABASE_NAMING: Naming = {
  prefix: 'db.client.connection',
  noun: 'connection',
  poolAttribute: 'db.client.connection.pool.name',
};

export const OWN_NAMING: Naming = {
  prefix: 'nestjs_pool.object',
  noun: 'object',
  poolAttribute: 'nestjs_pool.name',
};
