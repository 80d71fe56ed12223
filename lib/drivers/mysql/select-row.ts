import type { Connection, RowDataPacket } from 'mysql2/promise';

/** The first row of a result, as text, however the app's own settings shape rows. */
export async function selectRow(connection: Connection, sql: string): Promise<(string | null)[]> {
  const [rows] = await connection.query<RowDataPacket[][]>({
    sql,
    rowsAsArray: true,
    nestTables: false,
    typeCast: (field) => field.string('latin1'),
  });
  return (rows[0] ?? []) as unknown as (string | null)[];
}

/** For a question that a proxy, or a server that only resembles MySQL, may refuse. */
export function unlessRefused(error: { fatal?: boolean }): undefined {
  if (error.fatal) throw error;
}
