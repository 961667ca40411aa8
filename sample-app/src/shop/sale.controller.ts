import { Controller, Get, Header } from '@nestjs/common';
import { Priority } from 'nestjs-breakwater';

const RENDER_MS = 10;

/** The page that everyone wants at once. In an overload it is the first to go. */
@Controller('sale')
@Priority('background')
export class SaleController {
  @Get()
  @Header('content-type', 'text/plain')
  show(): string {
    // Stands in for rendering a large page.
    const until = performance.now() + RENDER_MS;
    while (performance.now() < until);
    return 'Mooring rope, half price, for the next minute.\n';
  }
}
