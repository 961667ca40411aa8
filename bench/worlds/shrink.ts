import { harmOf, scoreOf } from './play.js';
import type { Method, World } from './world.js';

/** A simpler world stands for the first if it keeps this share of the harm. */
const KEPT = 0.7;

/** Takes away one thing at a time, for as long as the harm stays. */
export async function shrink(world: World): Promise<World> {
  const leastHarm = KEPT * harmOf(await scoreOf(world));
  const simplify = async (current: World): Promise<World> => {
    for (const simpler of simplerThan(current))
      if (harmOf(await scoreOf(simpler)) >= leastHarm) return simplify(simpler);
    return current;
  };
  return simplify(world);
}

function withoutEach<Item>(items: readonly Item[], least = 0): Item[][] {
  return items.length > least ? items.map((_, index) => items.toSpliced(index, 1)) : [];
}

function* simplerThan(world: World): Generator<World> {
  for (const policies of withoutEach(world.policies, 1)) yield { ...world, policies };
  for (const faults of withoutEach(world.faults)) yield { ...world, faults };
  if (world.capacity.kind !== 'unlimited') yield { ...world, capacity: { kind: 'unlimited' } };
  if (world.replicas > 1) yield { ...world, replicas: 1 };
  for (const [index, method] of world.methods.entries()) {
    if (world.methods.length > 1) yield withoutMethod(world, index);
    for (const simpler of simplerMethods(method)) yield { ...world, methods: world.methods.with(index, simpler) };
  }
}

function withoutMethod(world: World, gone: number): World {
  const faults = world.faults
    .filter(({ method }) => method !== gone)
    .map((fault) =>
      fault.method !== undefined && fault.method > gone ? { ...fault, method: fault.method - 1 } : fault,
    );
  return { ...world, methods: world.methods.toSpliced(gone, 1), faults };
}

function* simplerMethods(method: Method): Generator<Method> {
  const { attemptMs } = method.deadline;
  for (const arrivals of withoutEach(method.arrivals, 1)) yield { ...method, arrivals };
  if (attemptMs) yield { ...method, deadline: { ms: attemptMs } };
  if (method.quickShare) yield { ...method, quickShare: undefined };
  if (method.sigma > 0) yield { ...method, sigma: 0 };
}
