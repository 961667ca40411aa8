import { NotFoundException } from '@nestjs/common';
import type { Monitor } from './monitor.js';
import { ASSETS } from './page-assets.js';
import { queryOf } from './query.js';

export interface Part {
  readonly type: string;
  readonly body: string;
}

/**
 * The page, or the part of it that the query names. A link that is only a query leads back to the same path,
 * whatever prefix, proxy or trailing slash the browser came by, and so through the same guards.
 */
export async function partAt(url: string, monitor: Monitor): Promise<Part> {
  const query = new URLSearchParams(/\?.*/s.exec(url)?.[0]);
  switch (query.get('part')) {
    case null:
      return { type: 'text/html', body: pageWith(query) };
    case 'script':
      return { type: 'text/javascript', body: ASSETS.script };
    case 'style':
      return { type: 'text/css', body: ASSETS.style };
    case 'icon':
      return { type: 'image/svg+xml', body: ASSETS.icon };
    case 'data': {
      const view = await monitor.view(queryOf(query), query.get('replica') ?? '');
      return { type: 'application/json', body: JSON.stringify(view) };
    }
    case 'coverage':
      return { type: 'application/json', body: JSON.stringify(monitor.coverage()) };
    default:
      throw new NotFoundException();
  }
}

/** The page's links keep its query, which a guard may read. It is percent-encoded, so only `&` needs escaping. */
function pageWith(query: URLSearchParams): string {
  const kept = query.size > 0 ? `${query.toString()}&`.replaceAll('&', '&amp;') : '';
  return ASSETS.html.replaceAll('"?part=', () => `"?${kept}part=`);
}
