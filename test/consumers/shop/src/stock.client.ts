import { Injectable } from '@nestjs/common';
import { breakwaterFetch, Bulkhead, CircuitBreaker, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { defer, Observable } from 'rxjs';

async function read(url: string) {
  const response = await breakwaterFetch(url);
  if (!response.ok) throw new Error(`Status ${response.status}`);
  return response.text();
}

// Compilers differ in the return types that they record, so each kind of method is here with and without one.
@Injectable()
@Dependency('stock')
export class StockClient {
  @Deadline(60_000)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  async promise(url: string): Promise<string> {
    return read(url);
  }

  @Retry()
  @CircuitBreaker()
  observable(url: string): Observable<string> {
    return defer(() => read(url));
  }

  @Retry()
  @CircuitBreaker()
  barePromise(url: string) {
    return read(url);
  }

  @Retry()
  @CircuitBreaker()
  bareObservable(url: string) {
    return defer(() => read(url));
  }
}
