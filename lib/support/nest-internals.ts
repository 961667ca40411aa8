// What Nest's public API does not offer, such as its metadata keys. The consumer apps check each on Nest 11 and 12.

/** `METHOD_METADATA`, `INTERCEPTORS_METADATA` and `EXCEPTION_FILTERS_METADATA` of `@nestjs/common/constants`. */
const HTTP_VERB = 'method';
const INTERCEPTORS = '__interceptors__';
const FILTERS = '__exceptionFilters__';
/** `PATTERN_METADATA` of `@nestjs/microservices/constants`, which is an optional peer. */
const MESSAGE_PATTERN = 'microservices:pattern';
/** `GATEWAY_METADATA` of `@nestjs/websockets/constants`, which is no peer at all. */
const GATEWAY = 'websockets:is_gateway';

/** `FASTIFY_ROUTE_CONFIG_METADATA` of `@nestjs/platform-fastify/constants`. */
const FASTIFY_CONFIG = '__fastify_route_config__';

export function isHttpRoute(handler: object): boolean {
  return Reflect.hasMetadata(HTTP_VERB, handler);
}

export function isMessageHandler(handler: object): boolean {
  return Reflect.hasMetadata(MESSAGE_PATTERN, handler);
}

/** What `@UseInterceptors` put on a handler or a controller, outermost first. */
export function interceptorsOf(target: object): object[] {
  return (Reflect.getMetadata(INTERCEPTORS, target) as object[] | undefined) ?? [];
}

export function setInterceptors(target: object, interceptors: object[]): void {
  Reflect.defineMetadata(INTERCEPTORS, interceptors, target);
}

export function isGateway(type: object): boolean {
  return Reflect.hasMetadata(GATEWAY, type);
}

/** Adds an exception filter that Nest asks after all of a class's own. `@UseFilters` would put it before them. */
export function addLastFilter(type: object, filter: object): void {
  const filters = (Reflect.getMetadata(FILTERS, type) as object[] | undefined) ?? [];
  if (!filters.includes(filter)) Reflect.defineMetadata(FILTERS, [filter, ...filters], type);
}

/** Nest runs the shutdown hooks of modules in the order of their `distance` from the root, which it sets before it makes any. */
export function shutDownFirst(modules: Iterable<{ metatype: unknown; distance: number }>, type: object): void {
  for (const module of modules) if (module.metatype === type) module.distance = -1;
}

/** Adds to what `@RouteConfig` put on a handler. */
export function addFastifyRouteConfig(handler: object, config: object): void {
  Reflect.defineMetadata(FASTIFY_CONFIG, { ...Reflect.getMetadata(FASTIFY_CONFIG, handler), ...config }, handler);
}

/** A middleware or a route, as Express's router keeps it. */
export interface ExpressLayer {
  readonly name: string;
  readonly route?: {
    readonly path: unknown;
    readonly methods: Record<string, boolean | undefined>;
    readonly stack: readonly { readonly handle: object }[];
  };
  match(path: string): unknown;
}

/** The live list. It is empty for a third party's adapter. */
export function expressLayersOf(app: { router?: { stack?: ExpressLayer[] } }): ExpressLayer[] {
  return app.router?.stack ?? [];
}

/** Nest adds its body parsers before it lets a module add a middleware. */
export function moveLastBeforeParsers(layers: ExpressLayer[]): void {
  const first = layers.findIndex(({ name }) => /^(json|urlencoded|text|raw)Parser$/.test(name));
  if (first >= 0) layers.splice(first, 0, ...layers.splice(-1));
}
