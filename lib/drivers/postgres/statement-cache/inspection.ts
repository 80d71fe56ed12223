import { createHash } from 'node:crypto';
import type { FieldDef } from 'pg';
import type { References } from './read-text.js';

/** All that is needed to prepare a statement, at any time and on any server connection. */
export interface Recipe {
  text: string;
  parameterTypes: number[];
  /** A statement that is valid only while the columns of its tables keep their types. */
  guard: string;
  tables: string[];
  isBehindProxy: boolean;
}

interface Findings {
  serverId: number;
  callsAppFunction: boolean;
  tables: { name: string; isFirstInPath: boolean; columns: [string, string][] | null }[] | null;
}

const QUERY = `SELECT json_build_object(
  'serverId', pg_backend_pid(),
  'callsAppFunction', EXISTS (
    SELECT FROM pg_catalog.pg_proc p
    WHERE proname = ANY ($2::name[]) AND pronamespace <> 'pg_catalog'::regnamespace AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_depend
      WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e' OFFSET 0)),
  'tables', (
    SELECT json_agg(json_build_object(
      'name', name,
      'isFirstInPath', relpersistence = 't' OR relnamespace::regnamespace::text
        IN ('pg_catalog', quote_ident(current_schema())),
      'columns', (
        SELECT json_agg(json_build_array(quote_ident(attname), (
          SELECT format_type(coalesce(nullif(typarray, 0), t.oid), -1)
          FROM pg_catalog.pg_type t WHERE t.oid = atttypid)) ORDER BY attnum)
        FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    ) ORDER BY name)
    FROM unnest($1::text[]) name LEFT JOIN LATERAL (
      SELECT oid, relkind, relpersistence, relnamespace
      FROM pg_catalog.pg_class WHERE oid = to_regclass(name) OFFSET 0) c ON true
    WHERE to_regclass(name) IS NOT NULL AND coalesce(relkind, 'r') IN ('r', 'p', 'v', 'm', 'f')))`;

/** What the server is asked about a statement, once, before it is prepared. */
export class Inspection {
  readonly query = QUERY;
  fields: FieldDef[] = [];
  /** The one value that `query` gives. */
  answer = '';

  constructor(
    readonly text: string,
    private readonly references: References,
  ) {}

  get values(): string[][] {
    return [[...this.references.tables.keys()], this.references.functions];
  }

  /** Returns `undefined` if a change could alter the statement's meaning with no guard noticing. */
  recipe(parameterTypes: number[], processId: number): Recipe | undefined {
    const { serverId, callsAppFunction, tables: found } = JSON.parse(this.answer) as Findings;
    const tables = found ?? [];
    const isRead = tables.every(({ name, columns }) => columns && this.references.tables.has(name));
    if (callsAppFunction || !isRead) return undefined;
    const partsOf = (name: string) => this.references.tables.get(name)!;
    // The server does not notice a new table that hides one further along the search path.
    const canBeHidden = tables.some(
      (table) => !table.isFirstInPath && partsOf(table.name).length === 1,
    );
    if (canBeHidden) return undefined;

    const guard = guardOf(tables);
    const isBehindProxy = serverId !== processId;
    return {
      text: isBehindProxy ? `${this.text}\n/* ${this.shape()} */` : this.text,
      parameterTypes,
      guard,
      tables: tables.map(({ name }) => partsOf(name).at(-1)!.toLowerCase()),
      isBehindProxy,
    };
  }

  /** PgBouncer never prepares a text twice, so a result of another shape needs another text. */
  private shape(): string {
    const columns = this.fields.map((each) => [each.name, each.dataTypeID, each.dataTypeModifier]);
    return createHash('sha256').update(JSON.stringify(columns)).digest('hex').slice(0, 12);
  }
}

/**
 * After a migration the server analyses a prepared statement again, but keeps its parameters' types,
 * and casts where it can: '007' bound as an integer is stored in a text column as '7'. It does the
 * same for this guard, which then fails, as arrays are compared only if their types are identical.
 * A guard is described and never run, so it needs no plan and no privilege.
 */
function guardOf(tables: NonNullable<Findings['tables']>): string {
  const checks = tables.flatMap(({ columns }, index) =>
    columns!.map(([name, type]) => `ARRAY[t${index}.${name}] = NULL::${type}`),
  );
  const from = tables.map(({ name }, index) => `${name} t${index}`).join(', ');
  const select = 'SELECT /* nestjs-pool: fails once after a column has changed */';
  return from ? `${select} FROM ${from} WHERE ${checks.join(' AND ')}` : select;
}
