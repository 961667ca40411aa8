import { Servers } from '../servers.js';
import { RelayModule } from './relay.module.js';

/** Chains this many services in front of one that answers 503, and counts what one request does to it. */
export async function countHitsThroughLayers(layers: number): Promise<Record<'plain' | 'breakwater', number>> {
  const servers = new Servers();
  let hits = 0;
  try {
    let { url } = await servers.start([], {
      middleware: (_request, response) => {
        hits++;
        response.sendStatus(503);
      },
    });
    for (let layer = 0; layer < layers; layer++) ({ url } = await servers.start([RelayModule.register(url)]));

    const hitsOf = async (route: string): Promise<number> => {
      hits = 0;
      await (await fetch(`${url}/${route}`)).text();
      return hits;
    };
    return { plain: await hitsOf('plain'), breakwater: await hitsOf('breakwater') };
  } finally {
    await servers.close();
  }
}
