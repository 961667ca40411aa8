import type { Query, View } from '../view.js';

const TIMEOUT_MS = 5000;

/** The view, or else what went wrong, in words. */
export async function fetchView({ filter, open }: Query): Promise<View | string> {
  // The page's own query stays, since a guard may read it.
  const query = new URLSearchParams(location.search);
  query.set('part', 'data');
  query.set('filter', filter);
  for (const name of open) query.append('open', name);
  // Not a relative URL: fetch refuses one on a page whose address has a user and a password.
  const url = `${location.origin}${location.pathname}?${query.toString()}`;
  try {
    const response = await fetch(url, { redirect: 'manual', signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.type === 'opaqueredirect' || [401, 403].includes(response.status)) {
      return 'Access was refused. Reload the page to sign in.';
    }
    if (!response.ok) return `The application answered ${response.status}.`;
    const view = (await response.json()) as View;
    return Array.isArray(view.rows) ? view : 'Something other than the dashboard answered.';
  } catch {
    return 'The application is not answering.';
  }
}
