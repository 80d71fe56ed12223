import type { Type } from '@nestjs/common';
import { ENHANCER_KEY_TO_SUBTYPE_MAP } from '@nestjs/common/constants.js';
import { MetadataScanner } from '@nestjs/core';
import { PoolConfigError } from '../../core/index.js';
import { describeError } from '../../core/utils/text.js';

/**
 * Many roles guards read only the handler's metadata, and admit everyone if it has none. So what the
 * decorators set on the class is set on each handler too.
 */
export function decorateController(controller: Type, decorators: ClassDecorator[]): Type {
  // Nest reads these from both places, so a guard or an interceptor would run twice.
  const classOnly = new Set<unknown>([
    ...Reflect.getMetadataKeys(controller),
    ...Object.keys(ENHANCER_KEY_TO_SUBTYPE_MAP),
  ]);
  const decorated = decorators.reduce(applyDecorator, controller);
  const keys = Reflect.getMetadataKeys(decorated).filter((key) => !classOnly.has(key));
  for (const name of new MetadataScanner().getAllMethodNames(decorated.prototype)) {
    for (const key of keys) {
      Reflect.defineMetadata(key, Reflect.getMetadata(key, decorated), decorated.prototype[name]);
    }
  }
  return decorated;
}

function applyDecorator(controller: Type, decorator: ClassDecorator, index: number): Type {
  const refusal = (why: string) =>
    new PoolConfigError(undefined, [`PoolAdminModule.decorators[${index}] ${why}`]);
  let result: unknown;
  try {
    result = decorator(controller);
  } catch (error) {
    throw refusal(`must be a class decorator, but threw ${describeError(error)}`);
  }
  if (typeof result !== 'function' || result === controller) return controller;
  if (result.prototype instanceof controller) return result as Type;
  // A factory that was not called sets nothing, which would leave the page open.
  throw refusal("returned another function. Call it first, as in Roles('admin')");
}
