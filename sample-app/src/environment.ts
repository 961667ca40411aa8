import { z } from 'zod';

const PORT = 'PORT must be a whole number from 0 to 65535, such as PORT=3001. 0 takes any free port.';

const schema = z.object({
  PORT: z.coerce.number(PORT).int(PORT).min(0, PORT).max(65_535, PORT).default(3000),
});

/** The sample's settings. An empty variable counts as unset, and a bad one throws with its remedy. */
export function readEnvironment(): { port: number } {
  const { data, error } = schema.safeParse({ PORT: process.env.PORT || undefined });
  if (error) throw new Error(error.issues[0]?.message);
  return { port: data.PORT };
}
