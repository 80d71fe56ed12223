/** What transactions need from a driver. `db` is one lease's handle, or a bare connection. */
export interface SqlDialect<T extends Queryable> {
  /** Whether the server has a transaction open, once the statements sent so far have run. */
  inTransaction(db: T): Promise<boolean>;
  /** Ends the outermost transaction, and rejects unless it was really committed. */
  commit(db: T): Promise<unknown>;
  rollback(db: T): Promise<unknown>;
  /** Closes the connection, which makes the server roll back and the pool let go of it. */
  close(db: T): unknown;
}

export interface Queryable {
  query(sql: string): Promise<unknown>;
}
