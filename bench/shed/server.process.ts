import 'reflect-metadata';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createRequire } from 'node:module';
import underPressure from '@fastify/under-pressure';
import { Controller, Get, type INestApplication, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import {
  breakwaterFetch,
  BreakwaterModule,
  Bulkhead,
  CircuitBreaker,
  Deadline,
  Priority,
  Retry,
} from 'nestjs-breakwater';
import { serve } from '../support/child.js';
import { type Job, perform, runJob, type Work } from './work.js';

export type Contender = 'none' | 'under-pressure' | 'overload-protection' | 'toobusy-js' | 'breakwater' | 'observe';

export interface Setup {
  readonly platform: 'express' | 'fastify';
  readonly contender: Contender;
  readonly work: Work;
  /** The URL of a service that each request is passed on to. */
  readonly next?: string;
  /** It believes the priorities that its callers send. */
  readonly isInner?: boolean;
}

type Middleware = (request: IncomingMessage, response: ServerResponse, next: () => void) => void;

const load = createRequire(import.meta.url);
let setup: Setup;

@Injectable()
class NextService {
  @Deadline(900)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  async ask(url: string): Promise<void> {
    const response = await breakwaterFetch(`${url}/normal`);
    await response.arrayBuffer();
    if (!response.ok) throw new Error(`The next service answered ${response.status}`);
  }
}

@Controller()
class Routes {
  constructor(private readonly next: NextService) {}

  @Get('critical')
  @Priority('critical')
  critical(): Promise<string> {
    return this.normal();
  }

  @Get('normal')
  async normal(): Promise<string> {
    await perform(setup.work);
    if (setup.next) await this.next.ask(setup.next);
    return 'ok';
  }
}

/** Each has its defaults, but for under-pressure, which has no limit until it is given one. */
async function addPeer(app: INestApplication, contender: Contender): Promise<void> {
  if (contender === 'under-pressure')
    await app.getHttpAdapter().getInstance().register(underPressure, { maxEventLoopDelay: 50 });
  if (contender === 'overload-protection') app.use((load(contender) as (kind: string) => Middleware)('http'));
  if (contender !== 'toobusy-js') return;
  const isBusy = load(contender) as () => boolean;
  app.use(((_, response, next) => (isBusy() ? response.writeHead(503).end() : next())) as Middleware);
}

const commands = {
  async start(given: Setup): Promise<string> {
    const { platform, contender, isInner } = (setup = given);
    const shed = contender === 'observe' ? contender : contender === 'breakwater';

    @Module({
      imports: [BreakwaterModule.forRoot({ inbound: { shed, trustDeadline: isInner } })],
      controllers: [Routes],
      providers: [NextService],
    })
    class Root {}

    const options = { logger: false } as const;
    const app = await (platform === 'fastify'
      ? NestFactory.create(Root, new FastifyAdapter(), options)
      : NestFactory.create(Root, options));
    await addPeer(app, contender);
    await app.listen(0, '127.0.0.1');
    app.getHttpServer().keepAliveTimeout = 60_000;
    return app.getUrl();
  },

  async startJob(job: Job): Promise<void> {
    void runJob(job);
  },

  async cpuMs(): Promise<number> {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  },
};

export type ServerCommands = typeof commands;
serve(commands);
