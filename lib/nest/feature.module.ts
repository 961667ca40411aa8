import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Module,
} from '@nestjs/common';
import { InjectFromModule, OWNER_TOKEN } from '../core/decorators/ownership.js';
import { policyFields, type PolicyOptions } from '../registry/dependency.options.js';
import { optionsOf, parseOptions } from '../support/options.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';

/** The options of `BreakwaterModule.forFeature`. */
export type BreakwaterFeatureOptions = Pick<PolicyOptions, 'dependencies'>;

/** The options of `forFeatureAsync`: `useFactory`, or a `useClass` or `useExisting` that has `createBreakwaterOptions()`. */
export type BreakwaterFeatureAsyncOptions = ConfigurableModuleAsyncOptions<
  BreakwaterFeatureOptions,
  'createBreakwaterOptions'
>;

const { ConfigurableModuleClass: OptionsModule, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<BreakwaterFeatureOptions>().setFactoryMethodName('createBreakwaterOptions').build();

const ROOT_ONLY = 'It is for the whole application: set it in forRoot';
const schema = optionsOf(
  { dependencies: policyFields.dependencies },
  Object.fromEntries(['defaults', 'store', 'health', 'inbound', 'inTransaction'].map((name) => [name, ROOT_ONLY])),
);

/** Hands a feature module's options to the application's one registry. */
@Module({})
export class BreakwaterFeatureModule {
  static of(options: BreakwaterFeatureOptions): DynamicModule {
    return { ...OptionsModule.register(options), module: BreakwaterFeatureModule };
  }

  static ofAsync(options: BreakwaterFeatureAsyncOptions): DynamicModule {
    return { ...OptionsModule.registerAsync(options), module: BreakwaterFeatureModule };
  }

  constructor(
    @InjectFromModule(OWNER_TOKEN) root: ResilienceInterceptor | undefined,
    @Inject(MODULE_OPTIONS_TOKEN) options: unknown,
  ) {
    const { dependencies } = parseOptions(schema, options, 'BreakwaterModule.forFeature');
    // A unit test may have no root, or a mock of one.
    if (root instanceof ResilienceInterceptor) root.table.addFeature(dependencies);
  }
}
