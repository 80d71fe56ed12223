import type { Command, Redis } from 'ioredis';
import {
  hasUnansweredCommands,
  onCommand,
  socketOf,
  unansweredCommands,
} from './redis-internals.js';

/** Commands that leave state which cannot be undone safely, so the connection is not reused. */
const LASTING_COMMANDS = new Set([
  ...['subscribe', 'psubscribe', 'ssubscribe', 'monitor'],
  ...['auth', 'hello', 'reset', 'quit', 'readonly', 'readwrite'],
]);
const LASTING_CLIENT_COMMANDS = new Set(['setname', 'tracking', 'reply', 'no-evict', 'no-touch']);

/** Commands that wait for an element, and then take it. */
const BLOCKING_COMMAND = /^(b[lrz](m?pop|move)|xread)/;

/** Follows what borrowers do to one connection, so that a clean one goes back with no round trip. */
export class RedisSession {
  lastReplyAt = performance.now();
  private inTransaction = false;
  private watching = false;
  private selected = false;
  private changedForGood = false;

  constructor(private readonly redis: Redis) {
    onCommand(redis, (command) => this.observe(command));
    socketOf(redis)!.on('data', () => (this.lastReplyAt = performance.now()));
  }

  /** A blocking pop that nobody waits for any more would swallow the next element. */
  get reusable(): boolean {
    return (
      !this.changedForGood &&
      socketOf(this.redis)!.writable &&
      !unansweredCommands(this.redis).some((name) => BLOCKING_COMMAND.test(name))
    );
  }

  /** Undoes MULTI, WATCH and SELECT, and waits for replies that are still to come. */
  reset(): Promise<unknown> | undefined {
    const { redis } = this;
    const replies: Promise<unknown>[] = [];
    if (this.inTransaction) replies.push(redis.discard());
    if (this.watching) replies.push(redis.unwatch());
    if (this.selected) replies.push(redis.select(redis.options.db || 0));
    this.selected = false;

    if (replies.length > 0) return Promise.all(replies);
    return hasUnansweredCommands(redis) ? redis.ping() : undefined;
  }

  private observe({ name, args }: Command): void {
    const command = name.toLowerCase();
    switch (command) {
      case 'multi':
        this.inTransaction = true;
        break;
      case 'exec':
      case 'discard':
        // Outside MULTI, or with arguments, the server refuses these and keeps its state.
        if (this.inTransaction && args.length === 0) this.inTransaction = this.watching = false;
        break;
      case 'watch':
        this.watching = true;
        break;
      case 'unwatch':
        if (args.length === 0) this.watching = false;
        break;
      case 'select':
        this.selected = true;
        break;
      case 'client':
        this.changedForGood ||= LASTING_CLIENT_COMMANDS.has(String(args[0]).toLowerCase());
        break;
      default:
        this.changedForGood ||= LASTING_COMMANDS.has(command);
    }
  }
}
