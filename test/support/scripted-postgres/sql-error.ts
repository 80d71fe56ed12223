/** An error that the server reports, with its SQLSTATE. */
export class SqlError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** For SQL that PostgreSQL may well know. The server keeps a list of these. */
export const NOT_SCRIPTED = '0A000';
