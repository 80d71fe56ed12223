import { HANDLE, handleBehind } from '../../core/handle/lease-handle.js';

/** The property in which such a client has the driver's own. */
export const CONNECTION = Symbol('connection');

export const ADDS_LISTENER = /^(?:on|once|addListener|prepend(?:Once)?Listener)$/;

/** The methods that neither send nor change anything, and so need no lease. */
const HARMLESS: ReadonlySet<unknown> = new Set([
  'escapeId',
  'escapeIdentifier',
  'escapeLiteral',
  'eventNames',
  'getMaxListeners',
  'getTransactionStatus',
  'listenerCount',
  'listeners',
  'toString',
]);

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
      // ORMs and listeners read a client's id and settings even after its lease has ended.
      if (typeof value !== 'function' || name === 'constructor') return value;
      const guarded = HARMLESS.has(name) ? value : read(name);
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
