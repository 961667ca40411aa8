import { Controller, Get, Query } from '@nestjs/common';
import { z } from 'zod';

const PRODUCTS = ['anchor', 'anchor chain', 'brass lantern', 'life jacket', 'mooring rope', 'rope ladder', 'sea chart'];

/** Stands in for a search engine. */
@Controller('products')
export class SearchController {
  @Get()
  find(@Query('q', { schema: z.string('Give one query, such as /products?q=rope') }) query: string): string[] {
    return PRODUCTS.filter((product) => product.includes(query));
  }
}
