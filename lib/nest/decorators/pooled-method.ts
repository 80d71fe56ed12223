import type { Type } from '@nestjs/common';
import {
  METHOD_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import { type CancelTriggers, withTimeLimits } from '../call/cancel-triggers.js';
import type { CallPlan, PoolUse } from '../call/pool-use.js';

/** On a prototype, for one method: its `PooledMethod`. A wrapper carries it too. */
export const POOLED_METHOD = 'nestjs-pool:method';
/** On a class: the `PoolUse`s that its handlers share. */
export const CLASS_USES = 'nestjs-pool:class-uses';
/** On a class: the `CancelTriggers` of its handlers. */
export const CLASS_TRIGGERS = 'nestjs-pool:class-triggers';

const FIELD_RESOLVER_MARK = 'graphql:resolve_property';
/** What marks a handler in Nest's packages. All but the first are optional, so cannot be imported. */
const HANDLER_MARKS = [
  METHOD_METADATA,
  'microservices:pattern',
  'websockets:message_mapping',
  'graphql:resolver_type',
  FIELD_RESOLVER_MARK,
  'graphql:resolve_reference',
];

interface MethodPlan extends CallPlan {
  /** Which argument gets the handle of which use. `use` is -1 when the method has no such use. */
  readonly params: readonly { name: string; index: number; use: number }[];
  readonly isFieldResolver: boolean;
}

export function isHandler(method: unknown): boolean {
  return (
    typeof method === 'function' && HANDLER_MARKS.some((key) => Reflect.hasMetadata(key, method))
  );
}

export function classUsesOf(type: object): PoolUse[] {
  return (Reflect.getMetadata(CLASS_USES, type) as PoolUse[] | undefined) ?? [];
}

export function classTriggersOf(type: object): CancelTriggers | undefined {
  return Reflect.getMetadata(CLASS_TRIGGERS, type) as CancelTriggers | undefined;
}

/** The name of a decorator that is on the class itself, if it has one. */
export function classDecoratorOf(type: object): string | undefined {
  const [use] = classUsesOf(type);
  return use ? decoratorName(use) : classTriggersOf(type) && '@Cancellable()';
}

export function decoratorName(use: PoolUse): string {
  if (use.isReplicaRead) return '@UseReplica()';
  return use.transaction ? '@Transactional()' : '@UsePooled()';
}

const borrows = (use: PoolUse) => !use.isReplicaRead;

/** A later use of a pool replaces an earlier one of its kind. One of the other kind is added to it. */
export function mergeUses(...uses: PoolUse[]): PoolUse[] {
  const byName = new Map<string, PoolUse>();
  for (const use of uses.filter(borrows)) {
    const earlier = byName.get(use.name);
    byName.set(use.name, !earlier?.transaction === !use.transaction ? use : { ...earlier, ...use });
  }
  const sorted = [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  return [...sorted, ...uses.filter((use) => !borrows(use))];
}

function repliesItself(type: Type, name: string | symbol): boolean {
  // The keys are "<type>:<index>".
  const params = Object.keys(
    (Reflect.getMetadata(ROUTE_ARGS_METADATA, type, name) as object) ?? {},
  );
  const replying = [RouteParamtypes.RESPONSE, RouteParamtypes.NEXT].map(String);
  return (
    params.some((param) => replying.includes(param.split(':')[0]!)) &&
    !Reflect.getMetadata(RESPONSE_PASSTHROUGH_METADATA, type, name)
  );
}

/** What the decorators on one method have asked for. */
export class PooledMethod {
  readonly uses: PoolUse[] = [];
  readonly params: { name: string; index: number }[] = [];
  triggers: CancelTriggers | undefined = undefined;
  isWrapped = false;
  private readonly plans = new WeakMap<object, MethodPlan>();

  private constructor(private readonly name: string | symbol) {}

  static find(prototype: object, name: string | symbol): PooledMethod | undefined {
    return Reflect.getOwnMetadata(POOLED_METHOD, prototype, name) as PooledMethod | undefined;
  }

  static of(prototype: object, name: string | symbol): PooledMethod {
    const method = PooledMethod.find(prototype, name) ?? new PooledMethod(name);
    Reflect.defineMetadata(POOLED_METHOD, method, prototype, name);
    return method;
  }

  /** Each class that inherits the method may add pools of its own. */
  planFor(type: Type): MethodPlan {
    let plan = this.plans.get(type);
    if (!plan) this.plans.set(type, (plan = this.makePlan(type)));
    return plan;
  }

  private makePlan(type: Type): MethodPlan {
    const method = Object(Reflect.get(type.prototype, this.name)) as object;
    const shared = isHandler(method) ? classUsesOf(type) : [];
    const all = mergeUses(...shared, ...this.uses);
    const uses = all.filter(borrows);
    const replicaReads = all.slice(uses.length).map(({ name }) => name);
    const triggers = this.triggers ?? (isHandler(method) ? classTriggersOf(type) : undefined);
    return {
      label: `${type.name}.${String(this.name)}`,
      uses,
      replicaReads: replicaReads.length > 0 ? replicaReads : undefined,
      triggers: withTimeLimits(triggers, uses),
      isFieldResolver: Reflect.hasMetadata(FIELD_RESOLVER_MARK, method),
      repliesItself: repliesItself(type, this.name),
      params: this.params.map((param) => ({
        ...param,
        use: uses.findIndex(({ name }) => name === param.name),
      })),
    };
  }
}
