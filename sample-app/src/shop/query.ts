import { z } from 'zod';

const QUERY = 'Give one query of 1 to 100 characters, such as /search?q=rope';

/** What a customer searches for. */
export const querySchema = z.string(QUERY).trim().toLowerCase().min(1, QUERY).max(100, QUERY);
