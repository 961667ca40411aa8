import { once } from 'node:events';
import {
  type ArgumentsHost,
  type CanActivate,
  Catch,
  HttpException,
  Injectable,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { BaseWsExceptionFilter, SubscribeMessage, WebSocketGateway, WsException } from '@nestjs/websockets';
import { CircuitOpenError } from 'nestjs-breakwater';
import { defer } from 'rxjs';
import { io } from 'socket.io-client';
import { describe, expect, it } from 'vitest';
import { WebSocket } from 'ws';
import { serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { Client } from '../support/secret-client.js';

/** Each gives a function that sends a message and waits for the `exception` that answers it. */
async function socketIoClient(url: string) {
  const socket = io(url, { transports: ['websocket'], reconnection: false });
  afterTest(() => socket.close());
  return (event: string) => new Promise<any>((resolve) => socket.once('exception', resolve).emit(event, {}));
}

async function wsClient(url: string) {
  const socket = new WebSocket(url.replace('http', 'ws'));
  afterTest(() => socket.terminate());
  await once(socket, 'open');
  return async (event: string) => {
    socket.send(JSON.stringify({ event, data: {} }));
    const frame = JSON.parse(String((await once(socket, 'message'))[0]));
    expect(frame.event).toBe('exception');
    return frame.data;
  };
}

@Injectable()
class AskingGuard implements CanActivate {
  constructor(private readonly client: Client) {}

  canActivate() {
    return this.client.run(() => true);
  }
}

function filterOf(name: string, ...types: any[]) {
  @Catch(...types)
  class Filter extends BaseWsExceptionFilter {
    override catch(error: any, host: ArgumentsHost) {
      super.catch(new WsException({ by: name, code: error.code }), host);
    }
  }
  return new Filter();
}

function gatewayWith(...filters: any[]) {
  @WebSocketGateway()
  @UseFilters(...filters)
  class Gateway {
    constructor(private readonly client: Client) {}

    @SubscribeMessage('promise')
    promise() {
      return this.client.run(() => 1);
    }

    @SubscribeMessage('observable')
    observable() {
      return defer(() => this.promise());
    }

    @SubscribeMessage('guarded')
    @UseGuards(AskingGuard)
    guarded() {}

    @SubscribeMessage('slow')
    slow() {
      return this.client.hang().catch((error) => Promise.reject(Object.assign(error, { message: 'secret-name' })));
    }

    @SubscribeMessage('filtered')
    @UseFilters(filterOf('method', CircuitOpenError))
    filtered() {
      return this.promise();
    }

    @SubscribeMessage('own')
    own() {
      throw new WsException('mine');
    }

    @SubscribeMessage('bug')
    bug() {
      throw new Error('private detail');
    }
  }
  return Gateway;
}

describe.each([
  ['Socket.IO', IoAdapter, socketIoClient],
  ['ws', WsAdapter, wsClient],
])('a gateway on %s', (_, Adapter, connect) => {
  async function start(Gateway = gatewayWith(), { isOpen = true } = {}) {
    const { url, registry } = await serve({ providers: [Gateway, Client] }, {}, 'express', (app) =>
      app.useWebSocketAdapter(new Adapter(app.getHttpServer())),
    );
    if (isOpen) registry.get('secret-name').breaker.forceOpen();
    return connect(url);
  }

  it('reports an open circuit, from a Promise, an Observable or a guard', async () => {
    const ask = await start();
    for (const pattern of ['promise', 'observable', 'guarded']) {
      expect(await ask(pattern)).toEqual({
        status: 'error',
        statusCode: 503,
        code: 'CIRCUIT_OPEN',
        message: expect.not.stringContaining('secret-name'),
        cause: { pattern },
      });
    }
  });

  it('sends the error’s response, and not its message', async () => {
    const ask = await start(gatewayWith(), { isOpen: false });
    expect(await ask('slow')).toEqual({
      status: 'error',
      statusCode: 504,
      code: 'DEADLINE_EXCEEDED',
      message: 'Deadline exceeded',
      cause: { pattern: 'slow' },
    });
  });

  it('leaves other errors to Nest', async () => {
    const ask = await start();
    expect((await ask('own')).message).toBe('mine');
    expect((await ask('bug')).message).toBe('Internal server error');
  });

  it.each([
    ['everything', []],
    ['HttpException', [HttpException]],
  ])('gives the error itself to the user’s filter for %s', async (_, types) => {
    const ask = await start(gatewayWith(filterOf('class', ...types)));
    expect(await ask('promise')).toEqual({ by: 'class', code: 'CIRCUIT_OPEN' });
    expect(await ask('filtered')).toEqual({ by: 'method', code: 'CIRCUIT_OPEN' });
  });

  it('works beside an inherited filter for other errors, in one application after another', async () => {
    @Injectable()
    class Heir extends gatewayWith(filterOf('class', WsException)) {}
    for (const ask of [await start(Heir), await start(Heir)]) {
      expect(await ask('own')).toEqual({ by: 'class' });
      expect(await ask('promise')).toMatchObject({ statusCode: 503, code: 'CIRCUIT_OPEN' });
    }
  });
});
