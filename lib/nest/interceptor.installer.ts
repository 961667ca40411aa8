import { Inject, Injectable } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService, MetadataScanner } from '@nestjs/core';
import { addLastFilter, isGateway, isMessageHandler } from '../support/nest-internals.js';
import { InboundDeadlineInterceptor } from '../transports/inbound/deadline.interceptor.js';
import { InboundGate } from '../transports/inbound/gate.js';
import { gatewayFilter } from '../transports/inbound/gateway.filter.js';
import { RpcInterceptor } from '../transports/inbound/rpc.interceptor.js';
import { settlePriorities } from './priority.decorator.js';

/** Any global interceptor slows every route, so each is installed only in an app that needs it. */
@Injectable()
export class InterceptorInstaller {
  constructor(
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(DiscoveryService) discovery: DiscoveryService,
    @Inject(InboundGate) gate: InboundGate,
    @Inject(RpcInterceptor) rpc: RpcInterceptor,
  ) {
    if (gate.cancels) config.useGlobalInterceptors(new InboundDeadlineInterceptor());
    const prototypes = discovery.getControllers().map(({ metatype }) => metatype?.prototype as Record<string, object>);
    if (prototypes.some(handlesMessages)) config.useGlobalInterceptors(rpc);
    for (const { metatype, inject } of [...discovery.getControllers(), ...discovery.getProviders()]) {
      if (metatype?.prototype && !inject) settlePriorities(metatype);
    }
    // Nest gives a gateway no global filters, and before version 12 no global interceptors.
    for (const { metatype } of discovery.getProviders()) {
      if (metatype && isGateway(metatype)) addLastFilter(metatype, gatewayFilter);
    }
  }
}

function handlesMessages(prototype: Record<string, object>): boolean {
  return new MetadataScanner().getAllMethodNames(prototype).some((name) => isMessageHandler(prototype[name] as object));
}
