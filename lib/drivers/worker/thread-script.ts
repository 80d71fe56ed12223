/** Asks for an exported function to be run. Without a name it asks only for a sign of life. */
export interface Call {
  callId: number;
  name?: string;
  args?: unknown[];
}

/** A clone of an error loses its own name and properties, such as `code`, so they travel beside it. */
export interface Failure {
  error: unknown;
  properties?: Record<string, unknown>;
  /** The errors among its properties, such as `cause`. */
  nested?: Record<string, Failure | Failure[]>;
}

export type Reply =
  | { callId: number; result: unknown }
  | { callId: number; failure: Failure }
  /** An exception that nothing caught, in work that this call began. */
  | { callId: number; uncaught: Failure };

/** The id of the thread's first reply, which lists the module's functions. */
export const LOAD_CALL_ID = 0;

/**
 * The program that each thread runs. It is text because a file of ours could not be found from
 * both builds or from a bundle, and a compiler would turn a function's `import()` into `require`.
 */
export function threadScript(moduleUrl: URL): URL {
  const source = `
import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect, types } from 'node:util';
import { parentPort } from 'node:worker_threads';

const functions = new Map();
const currentCall = new AsyncLocalStorage();
let lastUncaught = Symbol('none');

async function load() {
  const namespace = await import(${JSON.stringify(moduleUrl.href)}).catch((error) => {
    // Node names the importer, and the name of this program is its whole text.
    if (error?.url !== ${JSON.stringify(moduleUrl.href)}) throw error;
    throw Object.assign(new Error(error.message.split(' imported from ')[0]), { code: error.code });
  });
  // Node cannot always see the names of a CommonJS module, but has them all under "default".
  for (const exported of [Object(namespace.default), namespace]) {
    for (const [name, value] of Object.entries(exported)) {
      if (typeof value === 'function') functions.set(name, value.bind(exported));
    }
  }
  return [...functions.keys()];
}

function canClone(value) {
  try {
    structuredClone(value);
    return true;
  } catch {
    return false;
  }
}

const isError = (value) => value instanceof Error;

function describe(error, seen = new Set()) {
  if (!isError(error)) return { error: canClone(error) ? error : inspect(error) };
  const { name, message, stack, cause, errors } = error;
  const clone =
    types.isNativeError(error) && canClone(error)
      ? error
      : Object.assign(new Error(message), { stack });
  if (seen.has(error)) return { error: clone };
  seen.add(error);

  const [properties, nested] = [{}, {}];
  const hidden = Object.entries({ cause, errors }).filter(([key]) => key in error);
  for (const [key, value] of [...Object.entries({ ...error, name }), ...hidden]) {
    if (Object.hasOwn(nested, key)) continue;
    if (isError(value)) nested[key] = describe(value, seen);
    else if (Array.isArray(value) && value.some(isError)) {
      nested[key] = value.map((each) => describe(each, seen));
    } else if (canClone(value)) properties[key] = value;
  }
  return { error: clone, properties, nested };
}

async function answer(callId, work) {
  try {
    parentPort.postMessage({ callId, result: await currentCall.run(callId, work) });
  } catch (error) {
    parentPort.postMessage({ callId, failure: describe(error) });
  }
}

// Only the pool knows whether the borrower that began this work still has the thread.
process.on('uncaughtException', (error) => {
  if (process.listenerCount('uncaughtException') > 1) return;
  const callId = currentCall.getStore() ?? ${LOAD_CALL_ID};
  // In a thread, Node 22 emits an exception a second time, with no context.
  if (callId === ${LOAD_CALL_ID} && error === lastUncaught) return;
  lastUncaught = error;
  parentPort.postMessage({ callId, uncaught: describe(error) });
});

parentPort.on('message', ({ callId, name, args }) => {
  answer(callId, () => name === undefined || functions.get(name)(...args));
});
answer(${LOAD_CALL_ID}, load);
//# sourceURL=nestjs-pool/worker`;
  return new URL(`data:text/javascript,${encodeURIComponent(source)}`);
}
