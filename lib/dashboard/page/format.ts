const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });

export const NOTHING = '–';

export const formatCount = (count: number): string => compact.format(count);

export const formatRate = (rate: number): string => (rate < 100 ? rough : compact).format(rate);

export function formatMs(ms: number | undefined): string {
  if (ms === undefined) return NOTHING;
  return ms < 995 ? `${rough.format(ms)} ms` : `${rough.format(ms / 1000)} s`;
}
