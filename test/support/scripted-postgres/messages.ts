import type { Value } from './session.js';
import type { SqlError } from './sql-error.js';
import type { Statement } from './statements.js';

const [INT4, TEXT] = [23, 25];

function integer(value: number, size: 2 | 4) {
  const bytes = Buffer.alloc(size);
  bytes.writeIntBE(value, 0, size);
  return bytes;
}
export const int16 = (value: number) => integer(value, 2);
export const int32 = (value: number) => integer(value, 4);
export const text = (value: string) => Buffer.from(`${value}\0`);

export function message(type: string, ...parts: Buffer[]) {
  const body = Buffer.concat(parts);
  return Buffer.concat([Buffer.from(type), int32(body.length + 4), body]);
}

export function rowDescription(columns: NonNullable<Statement['columns']>) {
  const fields = columns.flatMap(({ name, isInteger }) => [
    text(name),
    int32(0),
    int16(0),
    int32(isInteger ? INT4 : TEXT),
    int16(-1),
    int32(-1),
    int16(0),
  ]);
  return message('T', int16(columns.length), ...fields);
}

export function dataRow(values: Value[]) {
  const cells = values.flatMap((value) =>
    value === null ? [int32(-1)] : [int32(Buffer.byteLength(value)), Buffer.from(value)],
  );
  return message('D', int16(values.length), ...cells);
}

export const errorResponse = (error: SqlError) =>
  message('E', ...['SERROR', 'VERROR', `C${error.code}`, `M${error.message}`, ''].map(text));

/** Reads the fields of a client's message in turn. */
export class Fields {
  private at = 0;

  constructor(private readonly body: Buffer) {}

  bytes(length: number) {
    return this.body.subarray(this.at, (this.at += length));
  }

  int16 = () => this.bytes(2).readInt16BE();
  int32 = () => this.bytes(4).readInt32BE();
  text = () => String(this.bytes(this.body.indexOf(0, this.at) + 1 - this.at)).slice(0, -1);

  value = (): Value => {
    const length = this.int32();
    return length < 0 ? null : String(this.bytes(length));
  };

  list<Item>(read: () => Item): Item[] {
    return Array.from({ length: this.int16() }, read);
  }
}
