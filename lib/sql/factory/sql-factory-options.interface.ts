export interface SqlFactoryOptions {
  /** The statement that tests a connection. It passes unless it fails with an error. */
  validationQuery?: string;
  /** A statement to run on every return, after any rollback. It costs a round trip each time. */
  resetQuery?: string;
  /** Idle connections do not keep the process alive, so a script ends without closing the pool. */
  allowExitOnIdle?: boolean;
}

/** Gives a key's connection settings. It is asked again for each new connection. */
export type ConfigByKey<Config> = (
  key: string,
) => Config | string | undefined | Promise<Config | string | undefined>;
