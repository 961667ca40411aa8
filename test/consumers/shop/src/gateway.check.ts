import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { BreakwaterModule, DependencyRegistry } from 'nestjs-breakwater';
import { WebSocket } from 'ws';
import { StockClient } from './stock.client.js';

@WebSocketGateway()
class StockGateway {
  constructor(private readonly stock: StockClient) {}

  @SubscribeMessage('stock')
  ask() {
    return this.stock.promise('never requested');
  }
}

@Module({ imports: [BreakwaterModule.forRoot()], providers: [StockGateway, StockClient] })
class GatewayModule {}

/** It holds only while this Nest keeps gateways and filters under the metadata keys that the library writes out. */
export async function errorCrossesWebSocket() {
  const app = await NestFactory.create(GatewayModule, { logger: ['error'] });
  await app.useWebSocketAdapter(new WsAdapter(app)).listen(0, '127.0.0.1');
  app.get(DependencyRegistry).get('stock').breaker.forceOpen();
  const socket = new WebSocket((await app.getUrl()).replace('http', 'ws'));
  await once(socket, 'open');
  socket.send(JSON.stringify({ event: 'stock' }));
  const [frame] = await once(socket, 'message', { signal: AbortSignal.timeout(20_000) });
  const { event, data } = JSON.parse(String(frame));
  assert.deepEqual([event, data.statusCode, data.code], ['exception', 503, 'CIRCUIT_OPEN']);
  socket.terminate();
  await app.close();
}
