// Every use of what ioredis does not document is in this file.
import type { Command, Redis } from 'ioredis';

interface Connector {
  check(info: { role?: string }): boolean;
}

/** Methods, `call()`, pipelines and transactions all end up in `sendCommand()`. */
export function onCommand(redis: Redis, listener: (command: Command) => void): void {
  const send = redis.sendCommand.bind(redis);
  redis.sendCommand = (command, stream) => {
    listener(command);
    return send(command, stream);
  };
}

/** Passes on the role from the INFO that ioredis sends as it connects, which saves a round trip. */
export function onRole(redis: Redis, listener: (role: string | undefined) => void): void {
  const { connector } = redis as unknown as { connector: Connector };
  const check = connector.check.bind(connector);
  connector.check = (info) => {
    listener(info.role);
    return check(info);
  };
}

export function hasUnansweredCommands(redis: Redis): boolean {
  return redis.commandQueue.length > 0;
}

/** Their names, in lower case. */
export function unansweredCommands(redis: Redis): string[] {
  return redis.commandQueue.toArray().map(({ command }) => (command as Command).name.toLowerCase());
}

/** There is none until the address is known, which with Sentinel takes a while. */
export function socketOf(redis: Redis): Redis['stream'] | undefined {
  return redis.stream;
}
