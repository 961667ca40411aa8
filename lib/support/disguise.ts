/** Gives a wrapper the name, length and metadata of the method it wraps. Nest keeps routes, guards and jobs there. */
export function disguise<Method extends (...args: never[]) => unknown>(wrapper: Method, method: Method): Method {
  for (const key of Reflect.getOwnMetadataKeys(method)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), wrapper);
  }
  return Object.defineProperties(wrapper, { name: { value: method.name }, length: { value: method.length } });
}
