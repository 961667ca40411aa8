import type { Coverage, Query, View } from '../view.js';

const TIMEOUT_MS = 5000;
const SIGNED_OUT = 'Signed out. Reload the page to sign in.';
const SIGN_IN_STATUSES = [401, 403, 407, 511];

/** The view, or else what went wrong, in words. */
export function fetchView({ filter, open }: Query, replica: string): Promise<View | string> {
  const opened = open.map((name) => ['open', name]);
  return fetchPart<View>('rows', [['part', 'data'], ['filter', filter], ['replica', replica], ...opened]);
}

export function fetchCoverage(): Promise<Coverage | string> {
  return fetchPart<Coverage>('methods', [['part', 'coverage']]);
}

/** An answer is known by having this `list`. */
async function fetchPart<Part>(list: keyof Part, parameters: string[][]): Promise<Part | string> {
  // The page's own query stays, since a guard may read it.
  const query = new URLSearchParams(location.search);
  for (const [name = ''] of parameters) query.delete(name);
  for (const [name = '', value = ''] of parameters) query.append(name, value);
  // Not a relative URL: fetch refuses one on a page whose address has a user and a password.
  const url = `${location.origin}${location.pathname}?${query.toString()}`;
  try {
    const response = await fetch(url, { redirect: 'manual', signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.type === 'opaqueredirect' || SIGN_IN_STATUSES.includes(response.status)) return SIGNED_OUT;
    if (!response.ok) return `The application answered ${response.status}.`;
    // A proxy serves its sign-in page in the data's place.
    if (response.headers.get('content-type')?.includes('html')) return SIGNED_OUT;
    const part = parse<Part>(await response.text());
    return part && Array.isArray(part[list]) ? part : 'Something other than the dashboard answered.';
  } catch {
    return 'The application is not answering.';
  }
}

function parse<Part>(text: string): Part | undefined {
  try {
    return JSON.parse(text) as Part;
  } catch {
    return undefined;
  }
}
