import type { Client, DatabaseError } from 'pg';
import type { StatementCacheStats } from '../../../core/interfaces/pool-stats.interface.js';
import { internals, wireOf } from '../client-internals.js';
import { cachedQuery, type CacheOwner, type Plan, type QueryConfig } from './cached-query.js';
import { Inspection } from './inspection.js';
import { Entry, PreparedStatements } from './prepared-statements.js';
import { readText } from './read-text.js';
import { Sightings } from './sightings.js';

/** The server's memory for a statement grows with both. */
const MAX_TEXT_LENGTH = 32_768;
const MAX_VALUES = 200;
/** Bounds how long a bad generic plan lasts, or a change that no guard can see. */
const MAX_AGE_MILLIS = 60_000;
/** A statement that was used this often has paid for its preparing, however it ends. */
const WORTHWHILE_USES = 100;
const MIN_SIGHTINGS = 1024;

const NO_SUCH_STATEMENT = '26000';
const DATA_EXCEPTION = '22';
const CREATES_TEMPORARY =
  /\b(?:create|into|replace)\s+(?:(?:global|local)\s+)?temp(?:orary)?\b|\bpg_temp"?\./i;

/** What the connections of one factory share. */
export interface CachePolicy {
  readonly limit: number;
  readonly stats: StatementCacheStats;
  accepts(text: string, client: Client): boolean;
  /** A proxy has shown that it does not keep a client's statements. */
  giveUpOn(client: Client): void;
}

/** Decides which of a connection's statements are prepared, and until when. */
export class StatementCache implements CacheOwner {
  status = 'I';
  private readonly prepared: PreparedStatements;
  private readonly sightings: Sightings;
  private parameterTypes: number[] = [];

  constructor(
    readonly client: Client,
    private readonly policy: CachePolicy,
  ) {
    this.prepared = new PreparedStatements(policy.limit);
    this.sightings = new Sightings(Math.max(4 * policy.limit, MIN_SIGHTINGS));
    wireOf(client)
      .prependListener('readyForQuery', ({ status }: { status: string }) => (this.status = status))
      .on('parameterDescription', (message: { dataTypeIDs: number[] }) => {
        this.parameterTypes = message.dataTypeIDs;
      })
      .on('commandComplete', ({ text }: { text: string }) => {
        if (text === 'DISCARD ALL' || text === 'DEALLOCATE ALL') this.clear();
      });
  }

  get closing(): string[] {
    return this.prepared.closing;
  }

  /**
   * Takes the arguments of pg's `query()`, and a BEGIN that is to go first. Returns a query to send
   * in their place, or `undefined` if they are to be sent as usual.
   */
  queryFor(config: QueryConfig | string, values: unknown, callback: unknown, begin?: string) {
    const given: QueryConfig = typeof config === 'string' ? { text: config } : config;
    const { text, name, rows, portal, types } = given;
    if (typeof text !== 'string') return undefined;
    const list = values ?? given.values;
    const isUnnamed = !name && !rows && !portal && !Array.isArray(types);
    const isCandidate = isUnnamed && Array.isArray(list) && list.length > 0;

    const plan = isCandidate && list.length <= MAX_VALUES ? this.planFor(text) : undefined;
    if (!plan) this.dropHiddenBy(text);
    const query = plan && cachedQuery(this, plan, begin, given, list as unknown[], callback);
    if (isCandidate && !query) this.policy.stats.missCount++;
    return query;
  }

  onPassed(plan: Plan): void {
    const { stats } = this.policy;
    if (plan instanceof Entry) {
      if (plan.statement.isParsed) stats.hitCount++;
      else stats.missCount++;
      plan.statement.isParsed = plan.guard.isParsed = true;
      if (plan.uses === WORTHWHILE_USES) plan.sighting.trust();
      return;
    }
    stats.missCount++;
    const sighting = this.sightings.of(plan.text);
    const recipe = plan.recipe(this.parameterTypes, internals(this.client).processID);
    if (recipe) this.prepared.add(plan.text, recipe, sighting, performance.now());
    else sighting.refuse();
  }

  onFailed(plan: Plan, { code }: DatabaseError): void {
    this.policy.stats.resentCount++;
    if (!(plan instanceof Entry)) return this.sightings.of(plan.text).backOff();

    if (plan.uses < WORTHWHILE_USES) plan.sighting.backOff();
    if (code === NO_SUCH_STATEMENT) {
      if (plan.recipe.isBehindProxy) this.policy.giveUpOn(this.client);
      this.prepared.dropAll();
    } else if (code?.startsWith(DATA_EXCEPTION)) {
      this.prepared.drop(plan);
    } else {
      this.prepared.dropAll(({ guard }) => guard === plan.guard);
    }
  }

  private planFor(text: string): Plan | undefined {
    if (text.length > MAX_TEXT_LENGTH) return undefined;
    const now = performance.now();
    const entry = this.prepared.use(text, now);
    if (entry && now - entry.createdAt < MAX_AGE_MILLIS) return entry;
    if (entry) this.prepared.drop(entry);

    const sighting = this.sightings.of(text);
    if (!sighting.add(now, MAX_AGE_MILLIS) || !this.prepared.hasRoomFor(sighting)) return undefined;
    const isAccepted = this.policy.accepts(text, this.client) && !CREATES_TEMPORARY.test(text);
    const references = isAccepted ? readText(text) : undefined;
    if (references) return new Inspection(text, references);
    sighting.refuse();
    return undefined;
  }

  /** The server notices only a session's first temporary table. */
  private dropHiddenBy(text: string): void {
    if (this.prepared.isEmpty || !CREATES_TEMPORARY.test(text)) return;
    const lower = text.toLowerCase();
    this.prepared.dropAll(({ recipe }) => recipe.tables.some((table) => lower.includes(table)));
  }

  private clear(): void {
    this.prepared.dropAll();
    this.sightings.clear();
  }
}
