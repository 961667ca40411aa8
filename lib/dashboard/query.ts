import { MAX_FILTER_LENGTH, MAX_OPEN, type Query } from './view.js';

/** From a poll, or from another replica's question. */
export function queryOf(given: URLSearchParams): Query {
  const filter = (given.get('filter') ?? '').trim().slice(0, MAX_FILTER_LENGTH).toLowerCase();
  return { filter, open: given.getAll('open').slice(0, MAX_OPEN) };
}
