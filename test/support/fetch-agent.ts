import type { Agent } from 'undici';
import { afterTest } from './cleanup.js';

// Node loads its own undici on first use, and that installs a default agent unless the package has done so already.
void Response;
const defaultAgent = (version: number) => (globalThis as any)[Symbol.for(`undici.globalDispatcher.${version}`)];
const FetchAgent: typeof Agent = (defaultAgent(2) ?? defaultAgent(1)).constructor;

/** An agent that this Node's `fetch` accepts, for one test. Node 26 refuses those of undici 6. */
export function fetchAgent(options: Agent.Options) {
  const agent = new FetchAgent(options);
  afterTest(() => agent.destroy());
  return agent;
}
