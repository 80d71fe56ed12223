import type { EventEmitter } from 'node:events';
import { describeFault } from '../config/setting.decorator.js';
import { callback, matching } from '../config/value-types.js';
import type { FactoryHook } from '../interfaces/pool-events.interface.js';
import type { KeyedPooledObjectFactory } from '../interfaces/pooled-object-factory.interface.js';

const OPTIONAL_HOOKS = ['destroy', 'validate', 'activate', 'passivate'] as const;
const CLOSE_METHODS = [
  Symbol.asyncDispose,
  Symbol.dispose,
  'close',
  'end',
  'destroy',
  'disconnect',
  'terminate',
  'quit',
];
const DEATH_EVENTS = ['error', 'close', 'end', 'exit'];
const methodNames = matching('an array of method names', Array.isArray);

export function checkFactory(
  factory: Partial<Record<FactoryHook | 'closeMethods', unknown>> | undefined,
  faults: string[],
) {
  if (!callback.parse(factory?.create))
    faults.push('The factory must be an object with a create() method');
  for (const hook of OPTIONAL_HOOKS) {
    const value = factory?.[hook];
    if (value !== undefined && !callback.parse(value))
      faults.push(describeFault(`factory.${hook}`, value, callback));
  }
  const closeMethods = factory?.closeMethods ?? [];
  if (!methodNames.parse(closeMethods))
    faults.push(describeFault('factory.closeMethods', closeMethods, methodNames));
}

/** Not `instanceof`: ioredis, for one, mixes the methods in. */
function isEmitter(object: unknown): object is EventEmitter {
  const { on, emit } = (object ?? {}) as Partial<EventEmitter>;
  return typeof on === 'function' && typeof emit === 'function';
}

/** Makes `{ create }` a whole factory, whose objects are still closed and still missed when they die. */
export function completeFactory<T extends object>(
  factory: KeyedPooledObjectFactory<T>,
): KeyedPooledObjectFactory<T> {
  if (factory.destroy) return factory;
  const closeMethods = factory.closeMethods ?? (CLOSE_METHODS as (keyof T)[]);
  const dead = new WeakSet<T>();
  return {
    async create(context) {
      const object = await factory.create(context);
      if (isEmitter(object)) {
        for (const event of DEATH_EVENTS) {
          object.on(event, (cause: unknown) => {
            dead.add(object);
            context.invalidate(event === 'error' ? cause : undefined);
          });
        }
      }
      return object;
    },
    async destroy(object) {
      const wasDead = dead.has(object);
      const close = closeMethods
        .map((name) => object[name])
        .find((method) => typeof method === 'function');
      try {
        if (close) await Reflect.apply(close as () => unknown, object, []);
      } catch (error) {
        // Many objects complain of being closed twice.
        if (!wasDead) throw error;
      }
    },
    validate: factory.validate?.bind(factory),
    activate: factory.activate?.bind(factory),
    passivate: factory.passivate?.bind(factory),
    retireOn: factory.retireOn?.bind(factory),
    lastActiveAt: factory.lastActiveAt?.bind(factory),
    closeMethods,
    promiseMethods: factory.promiseMethods,
    callbackMethods: factory.callbackMethods,
    database: factory.database,
  };
}
