import type { DestroyReason } from '../interfaces/pooled-object-factory.interface.js';
import { startTimer } from '../utils/detached.js';
import { isThenable } from '../utils/promises.js';
import {
  closesItsObject,
  FORCEFUL_CLOSE_METHODS,
  type Method,
  USUAL_CLOSE_METHODS,
} from './close-methods.js';

/** A reclaimed object's close would wait for the very call that hangs. */
const RECLAIM_GRACE_MILLIS = 100;
/** Within the default `hookTimeoutMillis`, so that the slot is still the object's. */
const GRACE_MILLIS = 4000;

/** Signs that an object holds something that must be closed. */
const RESOURCE_METHODS = [
  ...USUAL_CLOSE_METHODS,
  ...'connect dispose shutdown stop kill release unbind logout'.split(' '),
];

function methodOf(object: object, name: PropertyKey): Method | undefined {
  const value: unknown = Reflect.get(object, name);
  return typeof value === 'function' ? (value as Method) : undefined;
}

/** Those of `names` that the object has. The usual names are a guess, so each is checked. */
export function closeMethodsOf(object: object, names: readonly PropertyKey[]): PropertyKey[] {
  return names.filter((name) => {
    const method = methodOf(object, name);
    return method && (names !== USUAL_CLOSE_METHODS || closesItsObject(object, method));
  });
}

/** Says why the pool may leave this object open, if it may. */
export function doubtAboutClosing(
  object: object,
  names: readonly PropertyKey[],
): string | undefined {
  const [chosen] = closeMethodsOf(object, names);
  if (names !== USUAL_CLOSE_METHODS) {
    const isMissing = chosen === undefined && names.length > 0;
    return isMissing ? "They have none of the factory's closeMethods" : undefined;
  }
  const likeliest = RESOURCE_METHODS.find((name) => methodOf(object, name));
  if (likeliest === chosen) return undefined;
  return chosen === undefined
    ? `They have ${String(likeliest)}(), but no method that plainly closes them, so they stay open`
    : `They have ${String(likeliest)}(), but it seems to close something else, so the pool will try ${String(chosen)}()`;
}

/**
 * Closes an object by its first close method, and by a forceful one if that does not finish.
 * `died` settles on the object's own word that it has closed, where it has events to say so.
 */
export async function closeObject(
  object: object,
  [graceful, ...others]: PropertyKey[],
  reason: DestroyReason,
  died: Promise<void> | undefined,
): Promise<void> {
  if (graceful === undefined) return;
  const call = (name: PropertyKey) => methodOf(object, name)!.call(object);
  const forceful = others.find((name) => FORCEFUL_CLOSE_METHODS.includes(name));
  const isReclaimed = reason === 'abandoned';
  const result = call(graceful);
  if (!forceful || FORCEFUL_CLOSE_METHODS.includes(graceful)) {
    await result;
    return;
  }

  const closing = isThenable(result) || !isReclaimed ? result : died;
  if (!(await settlesWithin(closing, isReclaimed ? RECLAIM_GRACE_MILLIS : GRACE_MILLIS)))
    await call(forceful);
}

async function settlesWithin(work: unknown, millis: number): Promise<boolean> {
  if (!isThenable(work)) return true;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<false>((resolve) => (timer = startTimer(() => resolve(false), millis)));
  try {
    return await Promise.race([work.then(() => true), late]);
  } finally {
    clearTimeout(timer);
  }
}
