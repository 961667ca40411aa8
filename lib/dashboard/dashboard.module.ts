import { type DynamicModule, Inject, Module, type OnModuleInit, Optional } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { BreakwaterConfigError } from '../support/options.js';
import { dashboardController } from './dashboard.controller.js';
import { type BreakwaterDashboardOptions, PLACE, readDashboardOptions } from './dashboard.options.js';
import { Monitor } from './monitor.js';
import { redirectTrailingSlash } from './trailing-slash.js';

const PATH = Symbol('The path of the dashboard');

/** Serves a read-only live page of the application's dependencies. Import it beside `BreakwaterModule`. */
@Module({})
export class BreakwaterDashboardModule implements OnModuleInit {
  static forRoot(options: BreakwaterDashboardOptions): DynamicModule {
    const settings = readDashboardOptions(options);
    return {
      module: BreakwaterDashboardModule,
      imports: settings.imports,
      controllers: [dashboardController(settings)],
      providers: [Monitor, { provide: PATH, useValue: settings.path }],
    };
  }

  /** @internal */
  constructor(
    @Optional() @Inject(PATH) private readonly path: string,
    @Inject(HttpAdapterHost) private readonly http: HttpAdapterHost,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
  ) {
    if (!path) throw new BreakwaterConfigError(PLACE, `import it as ${PLACE}.forRoot({ guards: [YourGuard] }).`);
  }

  /** An application without HTTP has no adapter. */
  onModuleInit(): void {
    if (this.http.httpAdapter) redirectTrailingSlash(this.http.httpAdapter, this.config.getGlobalPrefix(), this.path);
  }
}
