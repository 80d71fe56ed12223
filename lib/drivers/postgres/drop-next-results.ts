import type { Readable } from 'node:stream';

/**
 * Keeps the next `count` queries' results from a reader that parses the socket's bytes itself, as
 * pg-copy-streams does for `COPY TO`. An error is let through, and ends the wait.
 */
export function dropNextResults(socket: Readable, count: number): void {
  const push = socket.push.bind(socket);
  let left = count;
  let unread: Buffer = Buffer.alloc(0);

  socket.push = (chunk: Buffer | null) => {
    if (chunk === null) return push(chunk);
    unread = Buffer.concat([unread, chunk]);
    // A message is a letter, then its length.
    while (unread.length >= 5 && unread.length > unread.readUInt32BE(1)) {
      const type = String.fromCharCode(unread[0]!);
      const message = unread.subarray(0, 1 + unread.readUInt32BE(1));
      unread = unread.subarray(message.length);
      // RowDescription, DataRow and CommandComplete.
      if (!'TDC'.includes(type)) push(message);
      if ((type === 'C' && --left === 0) || type === 'E') {
        Reflect.deleteProperty(socket, 'push');
        return push(unread);
      }
    }
    return true;
  };
}
