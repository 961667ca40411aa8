import { z } from 'zod';

/** One of `names`, in any letter case. The error lists them. */
export function oneOf(what: string, names: readonly string[]): z.ZodType<string> {
  const known = z.enum(names, `Unknown ${what}. Use one of: ${names.join(', ')}`);
  return z.string().toLowerCase().pipe(known);
}
