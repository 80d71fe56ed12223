// Every use of what ioredis does not document is in this file.
import type { Command, Redis } from 'ioredis';

export interface ServerInfo {
  role?: string;
  cluster_enabled?: string;
}

interface Connector {
  check(info: ServerInfo): boolean;
}

/** Methods, `call()`, pipelines and transactions all end up in `sendCommand()`. */
export function onCommand(redis: Redis, listener: (command: Command) => void): void {
  const send = redis.sendCommand.bind(redis);
  redis.sendCommand = (command, stream) => {
    listener(command);
    return send(command, stream);
  };
}

/** Passes on the INFO that ioredis sends as it connects, which saves a round trip. */
export function onInfo(redis: Redis, listener: (info: ServerInfo) => void): void {
  const { connector } = redis as unknown as { connector: Connector };
  const check = connector.check.bind(connector);
  connector.check = (info) => {
    listener(info);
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
