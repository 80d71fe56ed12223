import type { Redis } from 'ioredis';

/** The methods that send a command. Each returns a promise, and takes a callback too. */
export class CommandNames {
  private readonly names = new Set<PropertyKey>();

  /** Learns a connection's commands, and those that a borrower defines on it later. */
  learn(redis: Redis): void {
    if (this.names.size === 0) {
      for (const name of [...redis.getBuiltinCommands(), 'call']) this.add(name);
      this.names.add('connect').add('monitor');
      // It starts a pipeline.
      this.names.delete('multi');
    }
    for (const name of Object.keys(redis.options.scripts ?? {})) this.add(name);

    const define = redis.defineCommand.bind(redis);
    redis.defineCommand = (name, definition) => {
      this.add(name);
      define(name, definition);
    };
  }

  has(name: PropertyKey): boolean {
    return this.names.has(name);
  }

  private add(name: string): void {
    this.names.add(name).add(`${name}Buffer`);
  }
}
