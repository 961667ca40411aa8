import { BadGatewayException, Controller, type DynamicModule, Get, Inject, Module } from '@nestjs/common';
import { breakwaterFetch, BreakwaterModule, Retry } from 'nestjs-breakwater';

const NEXT_URL = Symbol('the URL of the next layer');
const ATTEMPTS = 3;

/** Both routes make three attempts, and wrap the next layer's failure in an error of their own. */
@Controller()
class RelayController {
  constructor(@Inject(NEXT_URL) private readonly next: string) {}

  @Get('breakwater')
  @Retry({ attempts: ATTEMPTS, idempotent: true })
  async breakwater(): Promise<string> {
    return read(await breakwaterFetch(`${this.next}/breakwater`));
  }

  @Get('plain')
  async plain(): Promise<string> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await read(await fetch(`${this.next}/plain`));
      } catch (error) {
        if (attempt === ATTEMPTS) throw error;
      }
    }
  }
}

async function read(response: Response): Promise<string> {
  const text = await response.text();
  if (!response.ok) throw new BadGatewayException('The next layer failed');
  return text;
}

/** A service that only calls the next one. */
@Module({ controllers: [RelayController] })
export class RelayModule {
  static register(nextUrl: string): DynamicModule {
    return {
      module: RelayModule,
      imports: [BreakwaterModule.forRoot()],
      providers: [{ provide: NEXT_URL, useValue: nextUrl }],
    };
  }
}
