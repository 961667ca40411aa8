import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { type MethodDefinition, methodsOf } from '../core/decorators/definitions.js';
import { OWNER, setOwner } from '../core/decorators/ownership.js';
import { RESULT_KINDS } from '../core/results/declared-kind.js';
import { DecoratedMethod } from '../registry/decorated-method.js';
import type { DependencyTable } from '../registry/dependency-table.js';
import type { DependencyState } from '../registry/dependency.js';
import { coverClass } from './cover-class.js';
import { readDecorators } from './read-decorators.js';

/**
 * Turns each decorated method's metadata into its RxJS operator chain, once, and runs its calls through it.
 * Nest applies interceptors to route handlers only, so the decorators hand every call here themselves.
 */
export class ResilienceInterceptor implements NestInterceptor {
  /** @internal */
  readonly brand: symbol = OWNER;
  // By class too, since a subclass may name another dependency.
  private readonly methods = new Map<MethodDefinition, WeakMap<object, DecoratedMethod>>();
  /** For the classes whose `@Resilient` gives no name. */
  private readonly ofClass = new WeakMap<object, DependencyState>();

  /** @internal */
  constructor(
    /** @internal */
    readonly table: DependencyTable,
  ) {}

  /** A decorated route handler comes here through its own wrapper, as any method does, and must get its chain once. */
  intercept(_context: ExecutionContext, next: CallHandler): Observable<unknown> {
    return next.handle();
  }

  /** @internal */
  call(definition: MethodDefinition, instance: object, args: unknown[]): unknown {
    const prototype = Object.getPrototypeOf(instance) as object;
    const method = this.methods.get(definition)?.get(prototype) ?? this.resolve(definition, prototype);
    return method.call(instance, args);
  }

  /** @internal */
  attach(instance: object): void {
    this.declare(Object.getPrototypeOf(instance) as object);
    setOwner(instance, this);
  }

  /**
   * Checks a class's decorators and lists its dependencies.
   * @internal
   */
  declare(prototype: object): void {
    // An heir of a class with `@Resilient` may have methods of its own.
    coverClass(prototype);
    for (const definition of methodsOf(prototype)) {
      if (!this.methods.get(definition)?.has(prototype)) this.resolve(definition, prototype);
    }
  }

  private dependencyOf(prototype: object): DependencyState {
    const dependency = this.ofClass.get(prototype) ?? this.table.addPrivate(prototype.constructor.name);
    this.ofClass.set(prototype, dependency);
    return dependency;
  }

  private resolve(definition: MethodDefinition, prototype: object): DecoratedMethod {
    const { key, original } = definition;
    const name = String(key);
    const label = `${prototype.constructor.name}.${name}`;
    const { dependency: dependencyName, isOfClass, ...declared } = readDecorators(definition, prototype, label);
    const dependency = dependencyName
      ? this.table.getOrAdd(dependencyName)
      : isOfClass
        ? this.dependencyOf(prototype)
        : this.table.addPrivate(label);
    const spec = { ...declared, name, label, place: label, lasting: true, isStream: definition.kind === 'stream' };
    const method = new DecoratedMethod(spec, dependency, RESULT_KINDS[definition.kind], original);
    this.methods.set(definition, (this.methods.get(definition) ?? new WeakMap()).set(prototype, method));
    return method;
  }
}
