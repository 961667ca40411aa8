import {
  Inject,
  Injectable,
  type OnApplicationBootstrap,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { isShape } from '../support/shapes.js';
import { classResilient, methodsOf } from '../core/decorators/definitions.js';
import { addExplorer, type Explorer } from '../core/decorators/ownership.js';
import { Application } from './application.js';
import { clsTransactionProbe } from './cls-transactions.js';
import { logCover } from './cover-class.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';

/** Finds the decorated classes, and the `useFactory` and `useValue` instances that injection does not reach. */
@Injectable()
export class PolicyExplorer implements Explorer, OnModuleInit, OnApplicationBootstrap, OnModuleDestroy {
  private readonly withdraw: () => void;

  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(ResilienceInterceptor) private readonly interceptor: ResilienceInterceptor,
    @Inject(Application) private readonly app: Application,
  ) {
    app.runtime.transactionProbes.push(clsTransactionProbe(discovery));
    this.withdraw = addExplorer(this);
    // A testing module that is only compiled never gets `onModuleInit`.
    this.explore();
  }

  onModuleInit(): void {
    for (const step of this.steps()) step();
    this.logCovers();
    for (const wrapper of this.discovery.getProviders()) {
      if (isShape(wrapper.instance) && wrapper.isDependencyTreeStatic())
        this.app.runtime.providers.add(wrapper.instance);
    }
    this.findDrivers();
  }

  onApplicationBootstrap(): void {
    this.findDrivers();
  }

  onModuleDestroy(): void {
    this.withdraw();
  }

  explore(): void {
    for (const step of this.steps()) {
      try {
        step();
      } catch {
        // The same error is thrown again where it belongs: at boot, or by the method's own first call.
      }
    }
  }

  private logCovers(): void {
    const classes = new Map<object, object | undefined>();
    for (const { metatype, inject, instance } of [
      ...this.discovery.getProviders(),
      ...this.discovery.getControllers(),
    ]) {
      const made = isShape(instance) ? instance : undefined;
      const prototype: unknown = metatype && !inject ? metatype.prototype : made && Object.getPrototypeOf(made);
      if (isShape(prototype) && classResilient(prototype)) classes.set(prototype, made);
    }
    for (const [prototype, instance] of classes) logCover(prototype, instance);
  }

  /** Twice, since other modules may use a client, or make one, as they start. */
  private findDrivers(): void {
    this.app.findDrivers(this.discovery.getProviders().map(({ instance }): unknown => instance));
  }

  private steps(): (() => void)[] {
    return [...this.discovery.getProviders(), ...this.discovery.getControllers()].flatMap((wrapper) => {
      const { metatype, inject, instance } = wrapper as typeof wrapper & { instance: unknown };
      if (metatype && !inject) return () => this.interceptor.declare(metatype.prototype as object);
      const isDecorated = isShape(instance) && methodsOf(Object.getPrototypeOf(instance) as object | null).length > 0;
      return isDecorated ? () => this.interceptor.attach(instance) : [];
    });
  }
}
