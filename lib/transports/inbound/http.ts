import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { HttpStatus } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { isReadVerb } from '../../classify/readers/http.js';
import { scopeStorage } from '../../core/storage.js';
import { expressLayersOf, moveLastBeforeParsers } from '../../support/nest-internals.js';
import { Connections } from './connections.js';
import { type Arrival, arrivalOf, type InboundGate } from './gate.js';
import { InboundScope } from './inbound-scope.js';
import {
  type ExpressRequest,
  ExpressRoutes,
  type FastifyRequest,
  fastifyRoutePriority,
  type RoutePriority,
} from './route-priority.js';
import { onClose, passDoor } from './shedding/door.js';

interface FastifyReply {
  readonly raw: ServerResponse;
  code(status: number): FastifyReply;
  headers(headers: Record<string, string>): FastifyReply;
  send(body: string): unknown;
}

interface FastifyLike {
  addHook(name: 'onRequest', hook: (request: FastifyRequest, reply: FastifyReply, done: () => void) => void): void;
}

type Enter = (arrival: Arrival, response: ServerResponse, next: () => void) => void;

/** Where the shedder leaves what it has read of a request. */
const ARRIVAL = Symbol('arrival');

/** Gives each request a scope before any guard runs. An interceptor would be too late, and costs more. */
export function receiveHttp(adapter: AbstractHttpAdapter, gate: InboundGate): void {
  const server = adapter.getHttpServer() as Server;
  const connections = new Connections(server);
  gate.whenShuttingDown(() => connections.closeAfterOpenResponses());
  if (gate.shedder) server.on('connection', gate.shedder.onConnection);
  const enter: Enter = (arrival, response, next) => {
    const scope = new HttpScope(response);
    const endsOnDisconnect = gate.admit(scope, arrival);
    if (gate.isShuttingDown) connections.closeAfter(response);
    // The request's own `close` also fires when its body has merely been read.
    onClose(response, () => scope.onClose(endsOnDisconnect));
    scopeStorage.run(scope, next);
  };
  if (adapter.getType() === 'fastify') receiveFastify(adapter.getInstance<FastifyLike>(), gate, enter);
  else receiveExpress(adapter, gate, enter);
}

function receiveFastify(fastify: FastifyLike, gate: InboundGate, enter: Enter): void {
  const { shedder } = gate;
  fastify.addHook('onRequest', (request, reply, done) => {
    const arrival = read(request, request.raw, fastifyRoutePriority(request));
    if (!shedder) return enter(arrival, reply.raw, done);
    passDoor(
      shedder,
      gate,
      arrival,
      reply.raw,
      () => enter(arrival, reply.raw, done),
      (headers, body) => reply.code(HttpStatus.SERVICE_UNAVAILABLE).headers(headers).send(body),
    );
  });
}

function receiveExpress(adapter: AbstractHttpAdapter, gate: InboundGate, enter: Enter): void {
  type Request = ExpressRequest & { [ARRIVAL]?: Arrival };
  const { shedder } = gate;
  const layers = expressLayersOf(adapter.getInstance());
  const routes = new ExpressRoutes(layers);
  const readExpress = (request: Request): Arrival => read(request, request, routes.priorityOf(request));
  if (shedder) {
    adapter.use((request: Request, response: ServerResponse, next: () => void) =>
      passDoor(shedder, gate, (request[ARRIVAL] = readExpress(request)), response, next, (headers, body) =>
        response.writeHead(HttpStatus.SERVICE_UNAVAILABLE, headers).end(body),
      ),
    );
    moveLastBeforeParsers(layers);
  }
  adapter.use((request: Request, response: ServerResponse, next: () => void) =>
    enter((shedder && request[ARRIVAL]) ?? readExpress(request), response, next),
  );
}

function read(request: unknown, { headers, method }: IncomingMessage, route: RoutePriority | undefined): Arrival {
  return arrivalOf(request, (name) => headers[name]?.toString(), isReadVerb(method), route);
}

class HttpScope extends InboundScope {
  private advises = false;
  /** The response of a client that hung up. Nothing says when its handler is done with it. */
  private abandoned?: WeakRef<ServerResponse>;

  constructor(private openResponse: ServerResponse | undefined) {
    super();
  }

  private get response(): ServerResponse | undefined {
    return this.openResponse ?? this.abandoned?.deref();
  }

  /** It outlasts a client that hangs up, since the handler carries on. */
  override get live(): boolean {
    return super.live && (this.response?.writableEnded === false || this.runningHandlers > 0);
  }

  onClose(endsOnDisconnect: boolean): void {
    const { openResponse } = this;
    if (!this.live) this.end();
    else if (openResponse?.writableEnded === false) this.abandoned = new WeakRef(openResponse);
    this.openResponse = undefined;
    if (endsOnDisconnect && this.abandoned) this.abandon();
  }

  override onHandlersDone(): void {
    if (!this.live || !this.openResponse) this.end();
  }

  /** Headers are added as the response is written, so they survive whichever exception filter writes it. */
  protected override onAdvice(): void {
    const response = this.openResponse;
    if (this.advises || !response) return;
    this.advises = true;
    const writeHead = response.writeHead.bind(response) as (...args: unknown[]) => ServerResponse;
    response.writeHead = (status: number, ...rest: unknown[]): ServerResponse => {
      for (const [name, value] of response.headersSent ? [] : Object.entries(this.adviceFor(status))) {
        if (!response.hasHeader(name)) response.setHeader(name, value);
      }
      return writeHead(status, ...rest);
    };
  }
}
