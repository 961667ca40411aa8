import { type ModuleMetadata, type NestApplicationOptions, StandardSchemaValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import type { RequestHandler } from 'express';

/** A Nest application that is listening. */
export interface Server {
  readonly app: NestExpressApplication;
  readonly url: string;
}

/** How one server differs from the rest. */
export interface ServerOptions {
  /** Default 0, which is any free port. */
  port?: number;
  /** Runs before everything else. Default: none. */
  middleware?: RequestHandler;
}

class RootModule {}

/** Nest applications on loopback that stop together. */
export class Servers {
  private readonly apps: NestExpressApplication[] = [];

  constructor(private readonly logger?: NestApplicationOptions['logger']) {}

  async start(imports: ModuleMetadata['imports'], { port = 0, middleware }: ServerOptions = {}): Promise<Server> {
    const app = await NestFactory.create<NestExpressApplication>(
      { module: RootModule, imports },
      // A hung request would otherwise hold up the shutdown.
      { logger: this.logger, abortOnError: false, forceCloseConnections: true },
    );
    this.apps.push(app);
    if (middleware) app.use(middleware);
    app.useGlobalPipes(new StandardSchemaValidationPipe());
    await app.listen(port, '127.0.0.1');
    return { app, url: await app.getUrl() };
  }

  /** Callers stop before the services that they call. */
  async close(): Promise<void> {
    for (const app of this.apps.splice(0).reverse()) await app.close();
  }
}
