import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Module,
  type NestModule,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleInit,
  type Provider,
} from '@nestjs/common';
import { ApplicationConfig, DiscoveryModule, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { type BreakwaterOptions, breakwaterSchema, type BreakwaterSettings, SETTINGS } from './breakwater.options.js';
import { Fleet } from '../replicas/fleet.js';
import { QuotaFleet } from '../replicas/quota-fleet.js';
import { CircuitHealthIndicator } from './health/circuit.health.js';
import { serveHealth } from './health/health.route.js';
import { InboundGate } from '../transports/inbound/gate.js';
import { receiveHttp } from '../transports/inbound/http.js';
import { InterceptorInstaller } from './interceptor.installer.js';
import { RpcInterceptor } from '../transports/inbound/rpc.interceptor.js';
import { Application } from './application.js';
import { OWNER_TOKEN } from '../core/decorators/ownership.js';
import {
  type BreakwaterFeatureAsyncOptions,
  asyncFeatureModule,
  featureModule,
  type BreakwaterFeatureOptions,
} from './feature.module.js';
import { warnOfIdleOptions } from './idle-options.js';
import { PolicyExplorer } from './policy.explorer.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';
import { Shutdown, ShutdownHooks } from './shutdown.js';
import { DependencyRegistry } from '../registry/dependency.registry.js';
import { MemoryStore } from '../store/memory.store.js';
import { hashStreamedBodies } from '../idempotency/body-hash.js';
import { IdempotentRoutes } from '../idempotency/idempotent-routes.js';
import { RecordKeeper } from '../idempotency/record-keeper.js';
import { ROUTES_TOKEN } from '../idempotency/sites.js';
import { checkedAsyncOptions } from '../support/async-options.js';
import { BreakwaterConfigError, parseOptions } from '../support/options.js';

/** The options of `forRootAsync`: `useFactory`, or a `useClass` or `useExisting` that has `createBreakwaterOptions()`. */
export type BreakwaterAsyncOptions = ConfigurableModuleAsyncOptions<BreakwaterOptions, 'createBreakwaterOptions'>;

const { ConfigurableModuleClass: OptionsModule, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<BreakwaterOptions>().setFactoryMethodName('createBreakwaterOptions').build();

const providers: Provider[] = [
  {
    provide: SETTINGS,
    inject: [MODULE_OPTIONS_TOKEN, DiscoveryService],
    useFactory: (options: unknown, discovery: DiscoveryService): BreakwaterSettings => {
      refuseSecondRoot(discovery);
      return parseOptions(breakwaterSchema, options, 'BreakwaterModule');
    },
  },
  { provide: Application, inject: [SETTINGS], useFactory: (settings: BreakwaterSettings) => new Application(settings) },
  { provide: DependencyRegistry, inject: [Application], useFactory: (app: Application) => app.registry },
  // It waits for the routes, which put their watchers beneath the policies before it compiles those.
  {
    provide: ResilienceInterceptor,
    inject: [Application, ROUTES_TOKEN],
    useFactory: (app: Application) => app.interceptor,
  },
  { provide: OWNER_TOKEN, useExisting: ResilienceInterceptor },
  {
    provide: InboundGate,
    inject: [SETTINGS, Application],
    useFactory: ({ inbound = {} }: BreakwaterSettings, app: Application) => new InboundGate(inbound, app.runtime),
  },
  {
    provide: ROUTES_TOKEN,
    inject: [SETTINGS, DiscoveryService, ApplicationConfig],
    useFactory: ({ store }: BreakwaterSettings, discovery: DiscoveryService, config: ApplicationConfig) =>
      new IdempotentRoutes(discovery, config, () => (store ?? new MemoryStore()).records),
  },
  { provide: RecordKeeper, inject: [ROUTES_TOKEN], useFactory: ({ keeper }: IdempotentRoutes) => keeper ?? null },
  {
    provide: Fleet,
    inject: [SETTINGS, Application],
    useFactory: ({ store }: BreakwaterSettings, app: Application) =>
      store?.circuits ? new Fleet(store.circuits, app.registry.table) : null,
  },
  {
    provide: QuotaFleet,
    inject: [SETTINGS, Application],
    useFactory: ({ store }: BreakwaterSettings, app: Application) =>
      store?.quotas ? new QuotaFleet(store.quotas, app.registry.table) : null,
  },
  CircuitHealthIndicator,
  InterceptorInstaller,
  PolicyExplorer,
  RpcInterceptor,
  Shutdown,
];

/** Each `forRoot` has its own state, so calls would see one circuit and health another. */
function refuseSecondRoot(discovery: DiscoveryService): void {
  if (discovery.getProviders().filter(({ token }) => token === OWNER_TOKEN).length < 2) return;
  throw new BreakwaterConfigError(
    'BreakwaterModule',
    'forRoot() or forRootAsync() is imported more than once. Keep the one in the root module: it is global. A feature module needs no import, or forFeature() for settings of its own.',
  );
}

/** Import it once, in the root module. It is global. */
@Module({})
export class BreakwaterModule implements NestModule, OnModuleInit, OnApplicationBootstrap, OnApplicationShutdown {
  static forRoot(options: BreakwaterOptions = {}): DynamicModule {
    return BreakwaterModule.around(OptionsModule.register(options));
  }

  static forRootAsync(options: BreakwaterAsyncOptions): DynamicModule {
    return BreakwaterModule.around(
      OptionsModule.registerAsync(checkedAsyncOptions(options, 'BreakwaterModule.forRootAsync')),
    );
  }

  /** A feature module's own settings. They overrule the decorators, and `forRoot`'s `dependencies` overrule them. */
  static forFeature(options: BreakwaterFeatureOptions): DynamicModule {
    return featureModule(options);
  }

  static forFeatureAsync(options: BreakwaterFeatureAsyncOptions): DynamicModule {
    return asyncFeatureModule(options);
  }

  private static around(source: DynamicModule): DynamicModule {
    return {
      module: BreakwaterModule,
      global: true,
      imports: [DiscoveryModule, ShutdownHooks, ...(source.imports ?? [])],
      providers: [...(source.providers ?? []), ...providers],
      exports: [
        DependencyRegistry,
        ResilienceInterceptor,
        OWNER_TOKEN,
        CircuitHealthIndicator,
        InboundGate,
        ROUTES_TOKEN,
        RecordKeeper,
        Shutdown,
        SETTINGS,
      ],
    };
  }

  /** @internal */
  constructor(
    @Inject(SETTINGS) private readonly settings: BreakwaterSettings,
    @Inject(Application) private readonly app: Application,
    @Inject(InboundGate) private readonly gate: InboundGate,
    @Inject(CircuitHealthIndicator) private readonly indicator: CircuitHealthIndicator,
    @Inject(HttpAdapterHost) private readonly http: HttpAdapterHost,
    @Inject(Fleet) private readonly fleet: Fleet | null,
    @Inject(QuotaFleet) private readonly quotas: QuotaFleet | null,
    @Inject(ROUTES_TOKEN) private readonly routes: IdempotentRoutes,
  ) {}

  /** Nest calls this in an HTTP app, before it registers the routes. */
  configure(): void {
    const path = this.settings.health?.path;
    if (path !== undefined) serveHealth(this.http.httpAdapter, path, this.indicator);
    receiveHttp(this.http.httpAdapter, this.gate);
    const server = this.http.httpAdapter.getHttpServer() as Server;
    if (this.routes.keeper) hashStreamedBodies(server);
    this.app.runtime.coverage.ownPort = (): number | undefined => (server.address() as AddressInfo | null)?.port;
  }

  /** With a shared store, waits for the fleet's state and the server's settings, for no longer than the store's timeout. */
  async onModuleInit(): Promise<void> {
    this.routes.checkInstances();
    await Promise.all([this.fleet?.start(), this.quotas?.start(), this.routes.keeper?.start()]);
  }

  /** Once every module has declared its methods. */
  onApplicationBootstrap(): void {
    warnOfIdleOptions(this.app.registry.table);
  }

  /** After the hooks of the modules that are not global, whose calls are still reported. */
  onApplicationShutdown(): void {
    this.app.runtime.events.complete();
    this.app.runtime.traffic.complete();
    this.app.runtime.coverage.close();
  }
}
