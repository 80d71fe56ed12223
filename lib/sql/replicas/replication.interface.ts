import type { Syntax } from '../scanner.js';

/** Where one server stands in the log that a primary writes and its replicas replay. */
export interface LogPosition {
  /** Tells this server from any other, whatever address led to it. */
  readonly server: string;
  /** The one that the connection uses. */
  readonly database: string | undefined;
  /** Names the log, if the server will say. Positions in two logs cannot be compared. */
  readonly log: string | undefined;
  /** How far it has written or replayed. Unset if it has no such log. */
  readonly position: bigint | undefined;
}

export interface PrimaryPosition extends LogPosition {
  readonly isReadOnly: boolean;
}

export interface ReplicaPosition extends LogPosition {
  /** Whether it is connected to the server that it replicates. */
  readonly isReceiving: boolean;
}

/** Asks one connection, which belongs to no pool. */
export interface PositionReader {
  asPrimary(): Promise<PrimaryPosition>;
  asReplica(): Promise<ReplicaPosition>;
}

/** What read replicas need of a driver. */
export interface Replication<T extends object = object> {
  /** The database's name, for messages. */
  readonly database: string;
  readonly syntax: Syntax;
  /** Called at each borrow from a replica. From then on, writes fail and are no sign of a failover. */
  useAsReplica(object: T): Promise<unknown> | undefined;
  readerFor(object: T): Promise<PositionReader>;
  /** Whether the server answered with this error, as against not having been heard from. */
  isAnswer(error: unknown): boolean;
  /** What to grant, if the error says that the user may not read a position. */
  missingPrivilege(error: unknown): string | undefined;
  /** Whether the server refused a statement because it would write. */
  isWriteRefusal(error: unknown): boolean;
}
