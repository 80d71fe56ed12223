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

interface PrismaClient {
  _engine?: { name?: string };
  $extends(extension: PoolExtension): unknown;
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
  const extension: PoolExtension = {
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
  // Prisma shows its client only to an extension that is a function.
  const apply = (client: PrismaClient) => {
    warnOfRustEngine(client);
    return client.$extends(extension);
  };
  return Object.defineProperties(apply, Object.getOwnPropertyDescriptors(extension)) as never;
}

/** That engine calls the driver from threads of its own, and the async context is not known to follow. */
function warnOfRustEngine({ _engine: engine }: PrismaClient): void {
  if (engine?.name !== 'LibraryEngine' && engine?.name !== 'BinaryEngine') return;
  process.emitWarning(
    "Prisma's Rust engine may send a query outside its caller's transaction and tenant. Set " +
      'engineType = "client" in the generator of schema.prisma, or upgrade to Prisma 7.',
    { code: 'PRISMA_RUST_ENGINE' },
  );
}
