export type IsolationLevel =
  'read uncommitted' | 'read committed' | 'repeatable read' | 'serializable';

export interface TransactionModes {
  readonly isolation?: IsolationLevel | undefined;
  readonly readOnly?: boolean | undefined;
}

/**
 * What a call does about its caller's transaction. Inside one, `required`, `supports` and `mandatory`
 * join it, `nested` takes a savepoint, `requiresNew` and `notSupported` run on another connection, and
 * `never` fails. Outside one, `mandatory` fails, and `supports`, `notSupported` and `never` begin none.
 */
export type Propagation =
  'required' | 'nested' | 'requiresNew' | 'supports' | 'notSupported' | 'mandatory' | 'never';
