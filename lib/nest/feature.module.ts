import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Module,
} from '@nestjs/common';
import { OWNER_TOKEN, unitTests } from '../core/decorators/ownership.js';
import { policyFields, type PolicyOptions } from '../registry/dependency.options.js';
import { checkedAsyncOptions } from '../support/async-options.js';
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
  Object.fromEntries(
    ['defaults', 'store', 'health', 'inbound', 'shutdown', 'inTransaction'].map((name) => [name, ROOT_ONLY]),
  ),
);

@Module({})
class BreakwaterFeatureModule {}

export function featureModule(options: BreakwaterFeatureOptions): DynamicModule {
  return around(OptionsModule.register(options));
}

export function asyncFeatureModule(options: BreakwaterFeatureAsyncOptions): DynamicModule {
  return around(OptionsModule.registerAsync(checkedAsyncOptions(options, 'BreakwaterModule.forFeatureAsync')));
}

function around({ imports, providers = [] }: DynamicModule): DynamicModule {
  const root = { token: OWNER_TOKEN, optional: unitTests.standIn !== undefined };
  const handOver = { provide: 'BreakwaterFeature', inject: [root, MODULE_OPTIONS_TOKEN], useFactory: addFeature };
  return { module: BreakwaterFeatureModule, imports, providers: [...providers, handOver] };
}

/** A unit test may have no root, or a mock of one. */
function addFeature(root: unknown, options: unknown): void {
  const { dependencies } = parseOptions(schema, options, 'BreakwaterModule.forFeature');
  if (root instanceof ResilienceInterceptor) root.table.addFeature(dependencies);
}
