/** Asks for an exported function to be run. Without a name it asks only for a sign of life. */
export interface Call {
  callId: number;
  name?: string;
  args?: unknown[];
}

export type Reply =
  | { callId: number; result: unknown }
  | { callId: number; error: unknown; properties?: Record<string, unknown> };

/** The id of the thread's first reply, which lists the module's functions. */
export const LOAD_CALL_ID = 0;

/**
 * The program that each thread runs. It is text because a file of ours could not be found from
 * both builds or from a bundle, and a compiler would turn a function's `import()` into `require`.
 */
export function threadScript(moduleUrl: URL): URL {
  const source = `
import { inspect, types } from 'node:util';
import { parentPort } from 'node:worker_threads';

const functions = new Map();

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

// A clone of an error loses its own name and properties, such as "code", so they travel beside it.
function describe(error) {
  if (!(error instanceof Error)) return { error: canClone(error) ? error : inspect(error) };
  const { name, message, stack } = error;
  const entries = Object.entries({ ...error, name }).filter(canClone);
  return {
    error:
      types.isNativeError(error) && canClone(error)
        ? error
        : Object.assign(new Error(message), { stack }),
    properties: Object.fromEntries(entries),
  };
}

async function answer(callId, work) {
  try {
    parentPort.postMessage({ callId, result: await work() });
  } catch (error) {
    parentPort.postMessage({ callId, ...describe(error) });
  }
}

parentPort.on('message', ({ callId, name, args }) => {
  answer(callId, () => name === undefined || functions.get(name)(...args));
});
answer(${LOAD_CALL_ID}, load);
//# sourceURL=nestjs-pool/worker`;
  return new URL(`data:text/javascript,${encodeURIComponent(source)}`);
}
