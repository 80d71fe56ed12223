export type Method = (...args: unknown[]) => unknown;

/** What objects usually call their way to close, in the order in which the pool prefers them. */
export const USUAL_CLOSE_METHODS: readonly PropertyKey[] = [
  Symbol.asyncDispose,
  Symbol.dispose,
  'close',
  'end',
  'destroy',
  'disconnect',
  'terminate',
  'quit',
];

/** Those that, beside a graceful one, do not wait for the work in progress. */
export const FORCEFUL_CLOSE_METHODS: readonly PropertyKey[] = ['destroy', 'terminate'];

const FIRST_PARAMETER = /^[^(=]*\(\s*([\w$]+)|^(?:async\s+)?([\w$]+)\s*=>/;
/** Parameters that say how to close, where any other says what to close. */
const HOW_TO_CLOSE =
  /^_*(cb|fn|done|next|err|error|cause|reason|code|signal|opts?|flush|wait|reconnect)$|callback|options|force|graceful|timeout/i;

/**
 * Tells a method that closes its object from one of the same name that acts on its argument, as
 * SFTP's `close(handle, callback)` and a store's `destroy(id)` do.
 */
export function closesItsObject(object: object, method: Method): boolean {
  const isStream = typeof (object as { pipe?: unknown }).pipe === 'function';
  if (method.length === 0 || isStream) return true;
  const match = FIRST_PARAMETER.exec(Function.prototype.toString.call(method));
  const parameter = match?.[1] ?? match?.[2] ?? '';
  if (HOW_TO_CLOSE.test(parameter)) return true;
  // Native and minified code has no names to go by. There, a lone parameter is usually a callback.
  const hasName = parameter.length > 2 || parameter === 'id' || parameter === 'fd';
  return !hasName && method.length === 1;
}
