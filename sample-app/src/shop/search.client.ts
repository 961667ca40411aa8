import { HttpService } from '@nestjs/axios';
import { Injectable, ServiceUnavailableException } from '@nestjs/common';
import { breakwaterAxios, Bulkhead, CircuitBreaker, Deadline, Dependency, Fallback, Retry } from 'nestjs-breakwater';
import { map, type Observable, tap } from 'rxjs';
import { ServiceUrls } from './service-urls.js';

const MAX_CACHED_QUERIES = 100;

/** The products that match a query, and where they came from. */
export interface SearchResult {
  source: 'live' | 'cache';
  products: string[];
}

/** A read, as an Observable. When the service fails, the last good answer stands in. */
@Injectable()
@Dependency('search')
export class SearchClient {
  private readonly cache = new Map<string, string[]>();

  constructor(
    private readonly http: HttpService,
    private readonly urls: ServiceUrls,
  ) {
    breakwaterAxios(http.axiosRef);
  }

  @Fallback('fromCache')
  @Deadline({ ms: 2000, attemptMs: 1000 })
  @Retry({ idempotent: true })
  @CircuitBreaker()
  @Bulkhead({ limit: 10, queue: 10 })
  find(query: string): Observable<SearchResult> {
    return this.http.get<string[]>(`${this.urls.search}/products`, { params: { q: query } }).pipe(
      tap(({ data }) => this.remember(query, data)),
      map(({ data }) => ({ source: 'live', products: data })),
    );
  }

  protected fromCache(cause: unknown, query: string): SearchResult {
    const products = this.cache.get(query);
    if (products) return { source: 'cache', products };
    throw new ServiceUnavailableException('Search is down, and this query is not cached. Try again soon.', { cause });
  }

  private remember(query: string, products: string[]): void {
    this.cache.delete(query);
    this.cache.set(query, products);
    const [oldest = query] = this.cache.keys();
    if (this.cache.size > MAX_CACHED_QUERIES) this.cache.delete(oldest);
  }
}
