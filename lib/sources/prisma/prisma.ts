import { bindToSender, type Caller, currentSender, onBehalfOf, type Sender } from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import type { ClientSpotter, PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, isFirstPatchOf, wrapMethods } from '../drivers/wrap.js';

// Prisma gathers the requests of one tick and sends them all in the context of the first, so that its driver would
// blame one call for the statements of the others. This gives each batch back to its own caller.

interface Request {
  readonly transaction?: { readonly kind: 'itx' | 'batch' };
}

interface Loader {
  readonly options: object;
}

interface Origin {
  readonly sender: Sender | undefined;
  readonly run: Caller;
}

const origins = new WeakMap<Request, Origin>();
const senderIds = new WeakMap<Sender, number>();
let lastSenderId = 0;

const build = (file: string, isInUse: PatchedDriver['isInUse']): PatchedDriver => ({
  name: '@prisma/client',
  majors: [7, 7],
  isInUse,
  patch(copy) {
    const exported = copy.loadIfAble(file);
    if (exported) patchLoaders(loaderOf(idleClient(exported)) as object);
  },
});

export const PRISMA_BUILDS: readonly PatchedDriver[] = [
  build('runtime/client.js', (isLoaded) => ['runtime/client.js', 'runtime/library.js'].some(isLoaded)),
  // Every build sets this global as it loads.
  build(
    'runtime/client.mjs',
    (isLoaded) => 'NODE_CLIENT' in globalThis && !['runtime/client.js', 'runtime/library.js'].some(isLoaded),
  ),
];

/** For a client that was generated with its own copy of the runtime. */
export const spotPrisma: ClientSpotter = (value) => {
  const loader = loaderOf(value);
  if (typeof dig(loader, 'dispatchBatches') === 'function') patchLoaders(loader as object);
};

function loaderOf(client: unknown): unknown {
  return dig(client, '_requestHandler', 'dataloader');
}

/** The loader's class is not exported. A client does nothing until it is used. */
function idleClient(runtime: unknown): unknown {
  const getPrismaClient = dig(runtime, 'getPrismaClient') as (config: object) => new (options: object) => unknown;
  const Client = getPrismaClient({
    activeProvider: 'postgresql',
    runtimeDataModel: { models: {}, enums: {}, types: {} },
    // Zeros in base 64, which are a graph with no nodes.
    parameterizationSchema: { strings: [], graph: 'A'.repeat(32) },
    inlineSchema: '',
    previewFeatures: [],
    compilerWasm: {},
  });
  return new Client({ adapter: { provider: 'postgres', adapterName: 'none' } });
}

function patchLoaders(loader: object): void {
  const prototype = Object.getPrototypeOf(loader) as object;
  if (!isFirstPatchOf(prototype)) return;
  wrapMethods(prototype, {
    request: (enqueue) =>
      function (this: Loader, request: Request): unknown {
        if (isFirstPatchOf(this.options)) wrapMethods(this.options, { batchBy, singleLoader, batchLoader });
        origins.set(request, { sender: currentSender(), run: bindToSender((work) => work()) });
        return enqueue.call(this, request);
      },
  });
}

/** Calls that share an interactive transaction may each write, so their requests are kept apart. */
function batchBy(keyOf: AnyFunction): AnyFunction {
  return (request: Request): unknown => {
    const key = keyOf(request) as string | undefined;
    const sender = origins.get(request)?.sender;
    if (!key || !sender || request.transaction?.kind !== 'itx') return key;
    if (!senderIds.has(sender)) senderIds.set(sender, ++lastSenderId);
    return `${key}-${senderIds.get(sender)}`;
  };
}

function singleLoader(load: AnyFunction): AnyFunction {
  return (request: Request) => runnerOf([request])((): unknown => load(request));
}

function batchLoader(load: AnyFunction): AnyFunction {
  return (requests: Request[]) => runnerOf(requests)((): unknown => load(requests));
}

/** The reads of several calls that were merged into one statement are no one's, so no one's timeout cancels it. */
function runnerOf(requests: Request[]): Caller {
  const first = origins.get(requests[0] as Request);
  const isOneCallers = requests.every(
    (request) => request.transaction || origins.get(request)?.sender === first?.sender,
  );
  if (first && isOneCallers) return first.run;
  const callers = requests.flatMap((request) => origins.get(request)?.run ?? []);
  return (work) => onBehalfOf(callers, work);
}
