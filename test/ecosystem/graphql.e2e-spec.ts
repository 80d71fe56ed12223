import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Field, GraphQLModule, Int, ObjectType } from '@nestjs/graphql';
import { Args, Mutation, Parent, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { Pooled, UsePooled } from 'nestjs-pool';
import { Connection, settle } from '../nest/fakes.js';
import { startApp } from '../nest/start-app.js';
import { IMPATIENT, Repository } from './repository.js';

const IDS = Array.from({ length: 20 }, (_, id) => id);
const items = () => IDS.map((id) => ({ id }));

@ObjectType()
class Item {
  @Field(() => Int)
  id!: number;
}

/** Leaves the connection a record in which overlapping work would show. */
async function work(db: Connection, name: string) {
  await db.query(`begin ${name}`);
  await db.query(`end ${name}`, settle());
  return name;
}

@Resolver(() => Item)
class OnMethods {
  constructor(private readonly repository: Repository) {}

  @Query(() => [Item])
  @UsePooled('db')
  async items(@Pooled('db') db: Connection) {
    return work(db, 'items').then(items);
  }

  @Query(() => [Item])
  plainItems() {
    return items();
  }

  @UsePooled('db')
  @Mutation(() => String)
  async save(@Pooled('db') db: Connection, @Args('name') name: string) {
    await this.repository.find(name);
    return `${name} on ${db.id}`;
  }

  @ResolveField(() => String)
  @UsePooled('db')
  async label(@Parent() item: Item, @Pooled('db') db: Connection) {
    return work(db, `item ${item.id}`);
  }

  @Query(() => Int)
  nested() {
    return this.repository.find();
  }
}

@UsePooled('db')
@Resolver(() => Item)
class OnClass {
  constructor(private readonly repository: Repository) {}

  @Query(() => [Item])
  async items(@Pooled('db') db: Connection) {
    return work(db, 'items').then(items);
  }

  @Mutation(() => String)
  async save(@Args('name') name: string) {
    return `${name} on ${await this.repository.findInCallersLease(name)}`;
  }

  @ResolveField(() => String)
  async label(@Parent() item: Item, @Pooled('db') db: Connection) {
    return work(db, `item ${item.id}`);
  }
}

async function startGraph(resolver, options = {}, db = {}) {
  const graphql = GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true, ...options });
  const providers = [resolver, Repository];
  const started = await startApp('Express', { imports: [graphql], providers, db });
  const ask = async (query: string) => {
    const headers = { 'content-type': 'application/json' };
    const body = JSON.stringify({ query });
    return JSON.parse((await started.get('/graphql', { method: 'POST', headers, body })).text);
  };
  return { ...started, ask };
}

describe.each([
  ['off', []],
  ['on', ['interceptors', 'filters']],
])('GraphQL, with enhancers for field resolvers %s', (_, fieldResolverEnhancers) => {
  describe.each([
    ['the methods', OnMethods],
    ['the class', OnClass],
  ])('and @UsePooled on %s', (_, resolver) => {
    it('serves two root fields of 20 children each from a pool of one, in turns', async () => {
      const { ask, db, factory } = await startGraph(resolver, { fieldResolverEnhancers });
      const children = IDS.map((id) => ({ label: `item ${id}` }));

      expect(await ask('{ a: items { label } b: items { label } }')).toEqual({
        data: { a: children, b: children },
      });
      expect(db.stats()).toMatchObject({ createdCount: 1, borrowedCount: 42, numActive: 0 });
      const { queries } = factory.made[0]!;
      const begun = queries.filter((query) => query.startsWith('begin'));
      expect(queries).toEqual(begun.flatMap((query) => [query, query.replace('begin', 'end')]));
    });

    it("gives a mutation its arguments, and its repository the mutation's lease", async () => {
      const { ask, db } = await startGraph(resolver, { fieldResolverEnhancers });
      expect(await ask('mutation { save(name: "x") }')).toEqual({ data: { save: 'x on 1' } });
      expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
    });
  });

  it.each([
    ['a resolver', '{ items { id } }'],
    ['a field resolver', '{ plainItems { label } }'],
    ["a plain resolver's repository", '{ nested }'],
  ])('tells the client only the code when %s times out', async (_, query) => {
    const options = { fieldResolverEnhancers, includeStacktraceInErrorResponses: false };
    const { ask, db, logs } = await startGraph(OnMethods, options, IMPATIENT);
    await db.borrow({ holder: 'the secret holder' });

    const { errors } = await ask(query);
    expect(errors[0].message).toBe('POOL_TIMEOUT');
    expect(JSON.stringify(errors)).not.toContain('secret');
    expect(logs.join()).toContain('the secret holder');
  });
});
