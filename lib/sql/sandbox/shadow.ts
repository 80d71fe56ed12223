import { EventEmitter } from 'node:events';

/** An object that reads as `real` does, but has its own listeners and `own` in place of those members. */
export function shadowOf<T extends EventEmitter>(real: T, own: object = {}): T {
  const shadow = Object.create(real) as T;
  Reflect.apply(EventEmitter, shadow, []);
  return Object.defineProperties(shadow, Object.getOwnPropertyDescriptors(own));
}
