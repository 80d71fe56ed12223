import type { INestApplicationContext } from '@nestjs/common';
import { PoolError } from '../core/index.js';
import { describePool } from '../core/utils/text.js';
import type { AnyPoolFactory } from '../module/interfaces/pool-definition.interface.js';
import { getFactoryToken } from '../module/pool.tokens.js';
import { fakeDialect } from '../sql/fake-dialect.js';

/** The part of Nest's `TestingModuleBuilder` that is needed, so that `@nestjs/testing` is no peer. */
export interface ModuleBuilder {
  overrideProvider(token: unknown): { useFactory(options: { factory(): unknown }): unknown };
  compile(...options: never[]): Promise<Pick<INestApplicationContext, 'close'>>;
}

/** Lets settings such as `testOnBorrow`, and transactions, work with a fake that has no hooks for them. */
function completeFake(factory: AnyPoolFactory): AnyPoolFactory {
  const fallbacks: Record<PropertyKey, unknown> = { validate: () => true, dialect: fakeDialect };
  return new Proxy(factory, {
    get(target, hook) {
      const value: unknown = Reflect.get(target, hook) ?? fallbacks[hook];
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });
}

/**
 * Gives a pool another factory, and keeps its settings. Returns the builder, whose `compile()` then
 * fails if there is no such pool.
 */
export function overridePoolFactory<Builder extends ModuleBuilder>(
  builder: Builder,
  name: string,
  factory: AnyPoolFactory,
): Builder {
  let wasUsed = false;
  builder.overrideProvider(getFactoryToken(name)).useFactory({
    factory() {
      wasUsed = true;
      return completeFake(factory);
    },
  });
  // Nest ignores an override that matches nothing, and the test would reach the real server.
  const compile = builder.compile.bind(builder);
  builder.compile = async (...options) => {
    const module = await compile(...options);
    if (wasUsed) return module;
    await module.close();
    const message = `${describePool(name)} cannot be overridden: no forFeature() registers it.`;
    throw new PoolError('POOL_NOT_FOUND', name, message);
  };
  return builder;
}
