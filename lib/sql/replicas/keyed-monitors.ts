import { startTimer } from '../../core/utils/detached.js';
import type { LagMonitor } from './lag-monitor.js';

/** Each has a connection to the primary and to every replica. */
const MAX_MONITORS = 32;
const MAX_LOOKUPS = 4;
const MAX_KEYS = 10_000;
/** How long a key is trusted to lead to the same servers, and an unused monitor is kept. */
const KEEP_MILLIS = 5 * 60_000;

interface Location {
  readonly monitor: LagMonitor;
  /** The monitor's `servers` when the key was found to lead to them. */
  readonly servers: string;
  readonly foundAt: number;
}

/**
 * The monitors of a keyed pool. Keys that lead to the same servers share one, so that a thousand
 * tenants on one server cost no more checks than one tenant.
 */
export class KeyedMonitors {
  /** Each with whether it has been asked for since the last sweep. */
  private readonly inUse = new Map<LagMonitor, boolean>();
  /** Oldest first. */
  private readonly locations = new Map<string, Location>();
  private readonly lookups = new Map<string, LagMonitor>();
  private timer: NodeJS.Timeout | undefined = undefined;
  private isStopped = false;

  constructor(private readonly create: (key: string) => LagMonitor) {}

  get all(): LagMonitor[] {
    return [...this.inUse.keys()];
  }

  /** The key's monitor, if it is known. */
  find(key: string): LagMonitor | undefined {
    const { monitor, servers } = this.locations.get(key) ?? {};
    return monitor && this.inUse.has(monitor) && monitor.servers === servers ? monitor : undefined;
  }

  /** As `find()`, and looks the key up in the background if it is new or was found long ago. */
  use(key: string): LagMonitor | undefined {
    const monitor = this.find(key);
    if (monitor) this.inUse.set(monitor, true);
    if (!monitor || performance.now() - this.locations.get(key)!.foundAt > KEEP_MILLIS)
      void this.lookUp(key);
    return monitor;
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    await Promise.all([...this.all, ...this.lookups.values()].map((monitor) => monitor.stop()));
  }

  private async lookUp(key: string): Promise<void> {
    const { lookups, locations, inUse } = this;
    if (this.isStopped || lookups.has(key) || lookups.size === MAX_LOOKUPS) return;
    const own = this.create(key);
    lookups.set(key, own);
    await own.start();
    if (this.isStopped) return;

    const { servers } = own;
    const shared = this.all.find((other) => other.servers === servers);
    const monitor = shared ?? own;
    // The key that it began with may be a tenant who has left.
    shared?.useKey(key);
    locations.delete(key);
    if (locations.size === MAX_KEYS) locations.delete(locations.keys().next().value!);
    locations.set(key, { monitor, servers, foundAt: performance.now() });
    // Keys come from requests, and one that leads nowhere must not make a replica look down.
    if (shared || (own.hasReachedPrimary && inUse.size < MAX_MONITORS)) inUse.set(monitor, true);
    this.timer ??= startTimer(() => this.sweep(), KEEP_MILLIS);
    if (!inUse.has(own)) await own.stop();
    // A key that has no monitor keeps its place for a while, or each of its reads would connect.
    if (inUse.has(monitor)) lookups.delete(key);
    else startTimer(() => lookups.delete(key), 1000);
  }

  private sweep(): void {
    for (const [monitor, wasUsed] of this.inUse) {
      if (wasUsed) this.inUse.set(monitor, false);
      else if (this.inUse.delete(monitor)) void monitor.stop();
    }
    this.timer = startTimer(() => this.sweep(), KEEP_MILLIS);
  }
}
