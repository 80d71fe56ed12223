import type { AnyPoolFactory } from '../module/interfaces/pool-definition.interface.js';
import { getFactoryToken } from '../module/pool.tokens.js';

/** The part of Nest's `TestingModuleBuilder` that is needed, so that `@nestjs/testing` is no peer. */
export interface ProviderOverrides {
  overrideProvider(token: unknown): { useValue(value: unknown): unknown };
}

/**
 * Gives a pool another factory, and keeps its settings. Without a `validate()` every object is valid,
 * so that settings such as `testOnBorrow` still work. Returns the builder.
 */
export function overridePoolFactory<Builder extends ProviderOverrides>(
  builder: Builder,
  name: string,
  factory: AnyPoolFactory,
): Builder {
  const completed: unknown = factory.validate
    ? factory
    : new Proxy(factory, {
        get(target, hook) {
          const value: unknown = hook === 'validate' ? () => true : Reflect.get(target, hook);
          return typeof value === 'function' ? value.bind(target) : value;
        },
      });
  builder.overrideProvider(getFactoryToken(name)).useValue(completed);
  return builder;
}
