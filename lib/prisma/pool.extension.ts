import { setImmediate } from 'node:timers/promises';

/** The argument of Prisma's `$extends`, described here so that Prisma need not be installed. */
export interface PoolExtension {
  name: string;
  query: {
    $allOperations<Args, Result>(operation: {
      args: Args;
      query: (args: Args) => PromiseLike<Result>;
    }): Promise<Result>;
  };
}

/**
 * A Prisma client extension that keeps each query in its caller's context, and so in its caller's
 * transaction, tenant session and key. Apply it after any other extension.
 *
 * ```ts
 * new PrismaClient({ adapter: new PrismaPg(createPgPool(pool)) }).$extends(poolExtension());
 * ```
 */
export function poolExtension(): PoolExtension {
  return {
    name: 'nestjs-pool',
    query: {
      async $allOperations({ args, query }) {
        // Prisma collects the queries of one tick, and sends them all from the first caller's
        // context. Node runs the tick queue after each immediate, so this gives each query its own.
        await setImmediate();
        return query(args);
      },
    },
  };
}
