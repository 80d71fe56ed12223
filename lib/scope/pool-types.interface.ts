/**
 * The object of each pool, by the pool's name. An app that fills it in has `run`, `transaction` and
 * `get` infer their types, and a misspelt name fails to compile.
 *
 * @example
 * ```ts
 * declare module 'nestjs-pool' {
 *   interface PoolTypes {
 *     db: Client;
 *   }
 * }
 * ```
 */
// oxlint-disable-next-line typescript/no-empty-object-type -- for apps to augment
export interface PoolTypes {}

/** A name in `PoolTypes`, or any string while that is empty. */
export type PoolName = [keyof PoolTypes] extends [never] ? string : keyof PoolTypes & string;

/** The object of the pool with that name, or `Otherwise` if `PoolTypes` does not say. */
// oxlint-disable-next-line typescript/no-explicit-any -- a name alone cannot tell the object's type
export type PooledObjectOf<Name, Otherwise = any> = Name extends keyof PoolTypes
  ? PoolTypes[Name] & object
  : Otherwise;
