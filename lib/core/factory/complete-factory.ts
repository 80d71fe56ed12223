import type { EventEmitter } from 'node:events';
import { describeFault } from '../config/setting.decorator.js';
import { callback, matching, type ValueType } from '../config/value-types.js';
import type {
  KeyedPooledObjectFactory,
  MethodList,
} from '../interfaces/pooled-object-factory.interface.js';
import { describePool } from '../utils/text.js';
import { USUAL_CLOSE_METHODS } from './close-methods.js';
import { closeMethodsOf, closeObject, doubtAboutClosing } from './close-object.js';

const DEATH_EVENTS = ['error', 'close', 'end', 'exit'];

const methodList = matching(
  'an array of method names, or a function',
  (value) => Array.isArray(value) || typeof value === 'function',
);
const OPTIONAL_MEMBERS: Record<string, ValueType> = {
  destroy: callback,
  validate: callback,
  activate: callback,
  passivate: callback,
  retireOn: callback,
  lastActiveAt: callback,
  closeMethods: matching('an array of method names', Array.isArray),
  promiseMethods: methodList,
  callbackMethods: methodList,
};

export function checkFactory(factory: object | undefined, faults: string[]): void {
  const members = (factory ?? {}) as Record<string, unknown>;
  if (!callback.parse(members.create))
    faults.push('The factory must be an object with a create() method');
  for (const [name, type] of Object.entries(OPTIONAL_MEMBERS)) {
    const value = members[name] ?? undefined;
    if (value !== undefined && !type.parse(value))
      faults.push(describeFault(`factory.${name}`, value, type));
  }
}

/** Not `instanceof`: ioredis, for one, mixes the methods in. */
function isEmitter(object: unknown): object is EventEmitter {
  const { on, emit } = (object ?? {}) as Partial<EventEmitter>;
  return typeof on === 'function' && typeof emit === 'function';
}

/** Warns if the pool may leave the object open. Returns whether it did. */
function warnIfUnclosable(object: object, names: readonly PropertyKey[], pool?: string): boolean {
  const doubt = doubtAboutClosing(object, names);
  if (!doubt) return false;
  process.emitWarning(
    `${pool === undefined ? 'A pool' : describePool(pool)} cannot tell how to close its objects. ` +
      `${doubt}. Give the factory a destroy(object).`,
    { code: 'POOL_DESTROY_MISSING' },
  );
  return true;
}

/** Makes `{ create }` a whole factory, whose objects are still closed and still missed when they die. */
export function completeFactory<T extends object>(
  factory: KeyedPooledObjectFactory<T>,
  poolName?: string,
): KeyedPooledObjectFactory<T> {
  if (factory.destroy) return factory;
  const closeMethods = factory.closeMethods ?? (USUAL_CLOSE_METHODS as (keyof T)[]);
  const dead = new WeakSet<T>();
  const deaths = new WeakMap<T, Promise<void>>();
  const bindList = (list: MethodList<T> | undefined) =>
    typeof list === 'function' ? list.bind(factory) : list;
  let hasWarned = false;
  return {
    // Carries over the members that are no hooks. A class's hooks are on its prototype, hence below.
    ...factory,
    async create(context) {
      const object = await factory.create(context);
      // The pool refuses anything else, with a better message than a failure here would give.
      if (Object(object) !== object) return object;
      hasWarned ||= warnIfUnclosable(object, closeMethods, poolName);
      if (!isEmitter(object)) return object;
      const death = new Promise<void>((resolve) => {
        for (const event of DEATH_EVENTS) {
          object.on(event, (cause: unknown) => {
            dead.add(object);
            resolve();
            context.invalidate(event === 'error' ? cause : undefined);
          });
        }
      });
      deaths.set(object, death);
      return object;
    },
    async destroy(object, reason) {
      const wasDead = dead.has(object);
      // It may still be emitting. An AMQP channel that is closed then takes its connection with it.
      if (wasDead) await deaths.get(object);
      try {
        await closeObject(object, closeMethodsOf(object, closeMethods), reason, deaths.get(object));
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
    promiseMethods: bindList(factory.promiseMethods),
    callbackMethods: bindList(factory.callbackMethods),
    database: factory.database,
  };
}
