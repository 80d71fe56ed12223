// The protocol's messages that are the same on every use of a statement. They are encoded once and
// written as one buffer, where pg would encode and write each of them every time.

/** A message is a letter, its length and its body. */
function message(type: string, body = ''): Buffer {
  const buffer = Buffer.from(`${type}\0\0\0\0${body}`);
  buffer.writeInt32BE(buffer.length - 1, 1);
  return buffer;
}

const zeros = (count: number) => '\0'.repeat(count);
const execute = (portal: string) => message('E', portal + zeros(5));
const run = (portal: string) => [message('D', `P${portal}\0`), execute(portal)];
const SYNC = message('S');

export const SAVEPOINT = 'SAVEPOINT nestjs_pool_cache';
export const RELEASE = `RELEASE ${SAVEPOINT}`;
/** In a transaction, RELEASE comes between Bind and Execute, and would replace the unnamed portal. */
export const PORTAL = 'nestjs_pool';

/** Runs the unnamed statement, which has no parameters. */
export const BIND_AND_EXECUTE = Buffer.concat([message('B', zeros(8)), execute('')]);

const ALONE = Buffer.concat([...run(''), SYNC]);
const UNDER_SAVEPOINT = Buffer.concat([
  message('P', `\0${RELEASE}${zeros(3)}`),
  BIND_AND_EXECUTE,
  ...run(PORTAL),
  message('C', `P${PORTAL}\0`),
  SYNC,
]);

/** All that follows a statement's Bind. */
export interface Endings {
  readonly alone: Buffer;
  readonly underSavepoint: Buffer;
}

export function endingsWith(guardName: string): Endings {
  const check = message('D', `S${guardName}\0`);
  return {
    alone: Buffer.concat([check, ALONE]),
    underSavepoint: Buffer.concat([check, UNDER_SAVEPOINT]),
  };
}
