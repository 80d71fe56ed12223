import type { Client, DatabaseError } from 'pg';
import { internals, wireOf } from '../client-internals.js';
import type { CachePolicy } from './cache-policy.js';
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

/** Decides which of a connection's statements are prepared, and until when. */
export class StatementCache implements CacheOwner {
  readonly client: Client;
  private readonly prepared: PreparedStatements;
  private readonly sightings: Sightings;
  private parameterTypes: number[] = [];

  constructor(
    private readonly connection: { readonly object: Client; readonly lastStatus?: string },
    private readonly policy: CachePolicy,
  ) {
    this.client = connection.object;
    this.prepared = new PreparedStatements(policy.limit);
    this.sightings = new Sightings(Math.max(4 * policy.limit, MIN_SIGHTINGS));
    wireOf(this.client)
      .on('parameterDescription', (message: { dataTypeIDs: number[] }) => {
        this.parameterTypes = message.dataTypeIDs;
      })
      .on('commandComplete', ({ text }: { text: string }) => {
        if (text === 'DISCARD ALL' || text === 'DEALLOCATE ALL') this.clear();
      });
  }

  get status(): string | undefined {
    return this.connection.lastStatus;
  }

  get closing(): string[] {
    return this.prepared.closing;
  }

  /**
   * Returns a query to send in place of `config`, or `undefined` if that is to be sent as usual.
   *
   * @param begin A BEGIN that is to go first, in the same write.
   */
  queryFor(config: QueryConfig, callback: unknown, begin?: string): object | undefined {
    const { text, values, name, rows, portal, types } = config;
    if (typeof text !== 'string') return undefined;
    const isUnnamed = !name && !rows && !portal && !Array.isArray(types);
    const count = isUnnamed && Array.isArray(values) ? values.length : 0;

    const plan = count > 0 && count <= MAX_VALUES ? this.planFor(text) : undefined;
    if (!plan) this.dropHiddenBy(text);
    const query = plan && cachedQuery(this, plan, config, callback, begin);
    if (count > 0 && !query) this.policy.stats.missCount++;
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
