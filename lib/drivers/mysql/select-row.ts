import type { Connection, QueryOptions, RowDataPacket } from 'mysql2/promise';

/** Gives rows as arrays of texts, however the app's own settings shape them. */
export const AS_TEXT: Omit<QueryOptions, 'sql'> = {
  rowsAsArray: true,
  nestTables: false,
  typeCast: (field) => field.string('latin1'),
};

/** The first row of a result. */
export async function selectRow(connection: Connection, sql: string): Promise<(string | null)[]> {
  const [rows] = await connection.query<RowDataPacket[][]>({ ...AS_TEXT, sql });
  return (rows[0] ?? []) as unknown as (string | null)[];
}

/** For a question that a proxy, or a server that only resembles MySQL, may refuse. */
export function unlessRefused(error: { fatal?: boolean }): undefined {
  if (error.fatal) throw error;
}
