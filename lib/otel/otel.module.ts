import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  Optional,
} from '@nestjs/common';
import { RecordKeeper } from '../idempotency/record-keeper.js';
import { DependencyRegistry } from '../registry/dependency.registry.js';
import { checkedAsyncOptions } from '../support/async-options.js';
import { BreakwaterConfigError, parseOptions } from '../support/options.js';
import { InboundGate } from '../transports/inbound/gate.js';
import { type BreakwaterOtelOptions, otelSchema } from './otel.options.js';
import { Telemetry } from './telemetry.js';

/** The options of `forRootAsync`: `useFactory`, or a `useClass` or `useExisting` that has `createOtelOptions()`. */
export type BreakwaterOtelAsyncOptions = ConfigurableModuleAsyncOptions<BreakwaterOtelOptions, 'createOtelOptions'>;

const { ConfigurableModuleClass: OptionsModule, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<BreakwaterOtelOptions>().setFactoryMethodName('createOtelOptions').build();

const PLACE = 'BreakwaterOtelModule';
const reported = new WeakSet<DependencyRegistry>();

/** Reports metrics and span events to OpenTelemetry. Import it once, beside `BreakwaterModule`, bare or with options. */
@Module({})
export class BreakwaterOtelModule implements OnApplicationBootstrap, OnApplicationShutdown {
  static forRoot(options: BreakwaterOtelOptions = {}): DynamicModule {
    return { ...OptionsModule.register(options), module: BreakwaterOtelModule };
  }

  static forRootAsync(options: BreakwaterOtelAsyncOptions): DynamicModule {
    return {
      ...OptionsModule.registerAsync(checkedAsyncOptions(options, 'BreakwaterOtelModule.forRootAsync')),
      module: BreakwaterOtelModule,
    };
  }

  private readonly telemetry: Telemetry;

  /** @internal */
  constructor(
    @Inject(DependencyRegistry) registry: DependencyRegistry,
    @Inject(RecordKeeper) keeper: RecordKeeper | null,
    @Inject(InboundGate) { shedder }: InboundGate,
    @Optional() @Inject(MODULE_OPTIONS_TOKEN) options: unknown,
  ) {
    if (reported.has(registry)) {
      throw new BreakwaterConfigError(
        PLACE,
        'it is imported twice, which would count every call twice. Import it once.',
      );
    }
    reported.add(registry);
    // Here and not in a hook, so that calls made by other modules' hooks are counted.
    this.telemetry = new Telemetry(registry, keeper, shedder, parseOptions(otelSchema, options, PLACE));
  }

  /** Finds an SDK that started during the boot. One that starts later is found at the next call. */
  onApplicationBootstrap(): void {
    this.telemetry.bind();
  }

  /** Stops reporting. The SDK is the application's to flush and shut down. */
  onApplicationShutdown(): void {
    this.telemetry.stop();
  }
}
