import Module from 'node:module';
import { listenOnce } from '../listen.js';
import { type Copy, copyOf, importableCopies, loadedCopies, patchCopy } from './copies.js';
import { DRIVER_CHANNELS } from './list.js';
import { type AnyFunction, isFirstPatchOf, safely, wrapMethods } from './wrap.js';

let importable: Copy[] | undefined;

/** Makes the drivers report their effects: those that are loaded by now, and those that load later. */
export const watchDrivers = safely((): void => {
  DRIVER_CHANNELS.forEach(listenOnce);
  // Nothing tells of an ES module that is imported late, but it will open a socket before it sends anything.
  listenOnce({ 'net.client.socket': patchImportable });
  // Another loader, such as Jest's, may have no such method.
  if ('load' in Module.prototype && isFirstPatchOf(Module.prototype)) {
    wrapMethods(Module.prototype, { load: patchOnceLoaded });
  }
  loadedCopies().forEach(patchCopy);
  patchImportable();
});

function patchImportable(): void {
  (importable ??= importableCopies()).forEach(patchCopy);
}

/** Node runs each CommonJS file through `load`. A package is whole when the outermost of its files has run. */
function patchOnceLoaded(load: AnyFunction): AnyFunction {
  const loading = new Set<string>();
  return function (file: unknown, ...rest: unknown[]): unknown {
    const copy = typeof file === 'string' ? copyOf(file) : undefined;
    if (!copy || loading.has(copy.root)) return load.call(this, file, ...rest);
    loading.add(copy.root);
    try {
      const result: unknown = load.call(this, file, ...rest);
      patchCopy(copy);
      return result;
    } finally {
      loading.delete(copy.root);
    }
  };
}
