import { HttpService } from '@nestjs/axios';
import { Injectable } from '@nestjs/common';
import { breakwaterAxios, Cached, Resilient } from 'nestjs-breakwater';
import { map, type Observable } from 'rxjs';
import { ServiceUrls } from './service-urls.js';

/** The products that match a query, and where they came from. */
export interface SearchResult {
  source: 'live' | 'cache';
  products: string[];
}

/** A read, as an Observable. When the service fails, the last good answer stands in. */
@Injectable()
@Resilient('search', {
  deadline: { ms: 2000, attemptMs: 1000 },
  retry: { idempotent: true },
  bulkhead: { limit: 10, queue: 10 },
})
export class SearchClient {
  constructor(
    private readonly http: HttpService,
    private readonly urls: ServiceUrls,
  ) {
    breakwaterAxios(http.axiosRef);
  }

  @Cached({
    key: (query: string) => query,
    staleMs: '1h',
    max: 100,
    onStale: (result: SearchResult): SearchResult => ({ ...result, source: 'cache' }),
  })
  find(query: string): Observable<SearchResult> {
    return this.http
      .get<string[]>(`${this.urls.search}/products`, { params: { q: query } })
      .pipe(map(({ data }) => ({ source: 'live', products: data })));
  }
}
