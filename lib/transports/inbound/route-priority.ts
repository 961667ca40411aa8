import type { IncomingMessage } from 'node:http';
import { PRIORITIES, type PriorityLevel } from '../../core/priority.js';
import { addFastifyRouteConfig, type ExpressLayer } from '../../support/nest-internals.js';

/** A health route never waits, whatever its request says. */
export type RoutePriority = PriorityLevel | 'exempt';

/** Nest copies a method's metadata to the function that it gives to the router. */
const KEY = 'breakwaterPriority';

export function setRoutePriority(handler: object, priority: RoutePriority): void {
  Reflect.defineMetadata(KEY, priority, handler);
  addFastifyRouteConfig(handler, { [KEY]: priority });
}

export function routePriorityOf(handler: object): RoutePriority | undefined {
  return Reflect.getMetadata(KEY, handler) as RoutePriority | undefined;
}

export interface FastifyRequest {
  readonly raw: IncomingMessage;
  readonly routeOptions: { readonly config?: { readonly [KEY]?: RoutePriority } };
}

export function fastifyRoutePriority({ routeOptions }: FastifyRequest): RoutePriority | undefined {
  return routeOptions.config?.[KEY];
}

export type ExpressRequest = IncomingMessage & { readonly path: string };

interface Route {
  readonly layer: ExpressLayer;
  readonly methods: Record<string, boolean | undefined>;
  readonly path: unknown;
  readonly priority: RoutePriority | undefined;
}

/** Finds a request's route before Express does, which is only after its body has been parsed. */
export class ExpressRoutes {
  private all: Route[] = [];
  private marked: Route[] = [];
  private layersRead = 0;

  constructor(private readonly layers: readonly ExpressLayer[]) {}

  priorityOf(request: ExpressRequest): RoutePriority | undefined {
    if (this.layersRead !== this.layers.length) this.read();
    if (this.marked.length === 0) return undefined;
    const verb = request.method?.toLowerCase() ?? '';
    const { path } = request;
    const matches = ({ layer, methods }: Route): boolean =>
      Boolean(methods[verb] ?? methods._all ?? (verb === 'head' && methods.get)) && Boolean(layer.match(path));
    try {
      const found = this.marked.some(matches) ? this.all.find(matches) : undefined;
      if (!found || found.priority === 'exempt') return found?.priority;
      // Routes that differ only by their host, or by a version in a header, share the highest.
      const twins = this.all.filter((route) => route.path === found.path && matches(route));
      return PRIORITIES.find((level) => twins.some(({ priority = 'normal' }) => priority === level));
    } catch {
      // Express answers 400 for a path that cannot be decoded.
      return undefined;
    }
  }

  private read(): void {
    this.layersRead = this.layers.length;
    this.all = this.layers.flatMap((layer) => {
      const { route } = layer;
      const handler = route?.stack.at(-1)?.handle;
      // Nest's middleware is a route too, but has none of a method's metadata.
      if (!route || !handler || Reflect.getMetadataKeys(handler).length === 0) return [];
      return { layer, methods: route.methods, path: route.path, priority: routePriorityOf(handler) };
    });
    this.marked = this.all.filter(({ priority }) => priority);
  }
}
