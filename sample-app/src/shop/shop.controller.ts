import {
  BadGatewayException,
  Body,
  Controller,
  Get,
  HttpException,
  Post,
  Query,
  ServiceUnavailableException,
} from '@nestjs/common';
import { Priority } from 'nestjs-breakwater';
import { catchError, type Observable, throwError } from 'rxjs';
import { CheckoutService } from './checkout.service.js';
import { type Order, orderSchema, type Receipt } from './order.js';
import { querySchema } from './query.js';
import { SearchClient, type SearchResult } from './search.client.js';

/** The routes that customers use. */
@Controller()
export class ShopController {
  constructor(
    private readonly till: CheckoutService,
    private readonly catalogue: SearchClient,
  ) {}

  @Post('checkout')
  @Priority('critical')
  async checkout(@Body({ schema: orderSchema }) order: Order): Promise<Receipt> {
    try {
      return await this.till.pay(order);
    } catch (cause) {
      // These have their status already: an open circuit, a full bulkhead, a deadline and a reused id.
      if (cause instanceof HttpException) throw cause;
      throw new BadGatewayException('The order is not confirmed. It is safe to send it again.', { cause });
    }
  }

  @Get('search')
  search(@Query('q', { schema: querySchema }) query: string): Observable<SearchResult> {
    const down = (cause: unknown): Error =>
      new ServiceUnavailableException('Search is down, and this query is not cached. Try again soon.', { cause });
    return this.catalogue.find(query).pipe(catchError((cause: unknown) => throwError(() => down(cause))));
  }
}
