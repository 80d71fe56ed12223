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
export type PoolName = [keyof PoolTypes] extends [never]
  ? string
  : Extract<keyof PoolTypes, string>;

/** The object of the pool with that name, or `any` if `PoolTypes` does not say. */
export type PooledObjectOf<Name> = Name extends keyof PoolTypes
  ? PoolTypes[Name] & object
  : // oxlint-disable-next-line typescript/no-explicit-any -- a name alone cannot tell the object's type
    any;
