import { HANDLE, handleBehind } from '../../core/handle/lease-handle.js';

/** The property in which such a client has the driver's own. */
export const CONNECTION = Symbol('connection');

/**
 * What an ORM takes for the driver's own client. `own` has the methods that replace the driver's, and
 * takes whatever the ORM assigns, so that nothing is left on the connection for its next user.
 */
export function asClient<Client>(
  own: object,
  object: object,
  read: (name: string | symbol) => unknown,
): Client {
  return new Proxy(own, {
    get(target, name, client) {
      if (Object.hasOwn(target, name)) return Reflect.get(target, name) as unknown;
      if (name === CONNECTION) return object;
      if (name === HANDLE) return read(name);
      const value: unknown = Reflect.get(object, name);
      // ORMs read a client's id and flags even after its lease has ended.
      if (Object(value) !== value || name === 'constructor') return value;
      const guarded = read(name);
      if (typeof guarded !== 'function') return guarded;
      return (...args: unknown[]) => {
        const result: unknown = Reflect.apply(guarded, object, args);
        return result === object || handleBehind(Object(result)) ? client : result;
      };
    },
    has: (target, name) => name in target || name in object,
    getPrototypeOf: () => Reflect.getPrototypeOf(object),
  }) as Client;
}
