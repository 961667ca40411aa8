/** A `WeakMap` for objects that come and go with each request. It costs less to keep the value on the object, unlisted. */
export class HiddenField<Owner extends object, Value> {
  private readonly key = Symbol('breakwater');

  get(owner: Owner): Value | undefined {
    return (owner as Record<symbol, Value | undefined>)[this.key];
  }

  set(owner: Owner, value: Value): void {
    Object.defineProperty(owner, this.key, { value, configurable: true });
  }
}
