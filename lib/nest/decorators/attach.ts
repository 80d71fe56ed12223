import { Inject, type NestInterceptor, type Type, UseInterceptors } from '@nestjs/common';
import { INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import { MetadataScanner } from '@nestjs/core';
import { APP_POOLS } from '../pool-locator.js';
import { PooledInterceptor } from '../request/pooled.interceptor.js';
import { isHandler, PooledMethod } from './pooled-method.js';
import { type Method, wrapMethod } from './wrap-method.js';

/** On a prototype: it, or one that it inherits from, has pool decorators. */
const USES_POOLS = 'nestjs-pool:uses-pools';

type Interceptor = Type<NestInterceptor> | NestInterceptor;

export function usesPools(prototype: object): boolean {
  return Reflect.hasMetadata(USES_POOLS, prototype);
}

/** Has Nest give each instance the app's pools, whatever the provider's scope. */
export function injectLocator(prototype: object): void {
  if (usesPools(prototype)) return;
  Reflect.defineMetadata(USES_POOLS, true, prototype);
  Inject(APP_POOLS)(prototype, APP_POOLS);
}

/** Wraps the method and gives it the interceptor, each once however many pools it uses. */
export function attachTo(
  prototype: object,
  name: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
  interceptor: Interceptor = PooledInterceptor,
): PooledMethod {
  const method = PooledMethod.of(prototype, name);
  if (!method.isWrapped) {
    const returnType: unknown = Reflect.getMetadata('design:returntype', prototype, name);
    // Assigned, since Nest 11's applyDecorators() ignores a returned descriptor.
    descriptor.value = wrapMethod(descriptor.value!, method, returnType);
    method.isWrapped = true;
  }
  const present = Reflect.getMetadata(INTERCEPTORS_METADATA, descriptor.value!) as unknown[];
  if (!present?.includes(PooledInterceptor)) {
    UseInterceptors(interceptor)(prototype, name, descriptor);
  }
  return method;
}

/** Every method of a class, with the prototype that declares it. */
export function methodsOf({ prototype }: Type): { name: string; owner: object }[] {
  return new MetadataScanner().getAllMethodNames(prototype).map((name) => {
    let owner = prototype as object;
    while (!Object.hasOwn(owner, name)) owner = Object.getPrototypeOf(owner) as object;
    return { name, owner };
  });
}

/** An inherited handler is wrapped on `type` alone, so that other subclasses are not affected. */
export function attachToHandlers(type: Type, interceptor?: Interceptor): void {
  const prototype = type.prototype as object;
  for (const { name, owner } of methodsOf(type)) {
    const descriptor = Object.getOwnPropertyDescriptor(owner, name)!;
    const declared = PooledMethod.find(owner, name);
    if (declared?.isWrapped || !isHandler(descriptor.value)) continue;
    const method = attachTo(prototype, name, descriptor, interceptor);
    if (declared && declared !== method) method.params.push(...declared.params);
    Object.defineProperty(prototype, name, descriptor);
  }
}
