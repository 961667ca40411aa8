import { type Case, type Contender, overHttp, type Subject } from '../case.js';
import { redisUnavailable } from '../helpers/redis.js';
import { SIZES } from '../settings.js';
import type * as Routes from '../subjects/route.js';

function route(
  name: string,
  label: string,
  prepare: (routes: typeof Routes) => Promise<Subject>,
  bytes?: number,
): Contender {
  return {
    name: name.toLowerCase(),
    label,
    pace: overHttp(bytes),
    prepare: async () => prepare(await import('../subjects/route.js')),
  };
}

const UNDECORATED = (['Express', 'Fastify'] as const).map((platform): Case => ({
  ...route(platform, `An undecorated route on ${platform}`, (routes) => routes.undecoratedRoute(platform, 'module')),
  against: [
    { ...route(`bare-${platform}`, 'no module', (routes) => routes.undecoratedRoute(platform, 'plain')), target: 1.03 },
    route(`context-${platform}`, 'a bare `AsyncLocalStorage`', (routes) =>
      routes.undecoratedRoute(platform, 'context'),
    ),
  ],
}));

const SHEDDING = (['Express', 'Fastify'] as const).map((platform, index): Case => ({
  ...route(`shed-${platform}`, `The same on ${platform} with \`shed: true\``, (routes) =>
    routes.undecoratedRoute(platform, 'shed'),
  ),
  against: [{ ...UNDECORATED[index]!, label: 'no shedding', target: 1.03 }],
}));

export const ROUTES = [...UNDECORATED, ...SHEDDING];

export const IDEMPOTENT = SIZES.flatMap(({ name, label, bytes }) =>
  (['memory', 'Redis'] as const).flatMap((store) =>
    (['first', 'replay'] as const).map((run): Case => ({
      ...route(
        `${store}-${run}-${name}`,
        `\`@Idempotent\`, ${store} store, ${label} each way, ${run === 'first' ? 'first run' : run}`,
        (routes) => routes.echoRoute(bytes, store, run === 'replay'),
        bytes,
      ),
      ...(store === 'Redis' && { unavailable: redisUnavailable }),
      against: [
        {
          ...route(`bare-echo-${name}`, 'no module', (routes) => routes.echoRoute(bytes), bytes),
          ...(store === 'memory' && { target: 1.5 }),
        },
      ],
    })),
  ),
);
