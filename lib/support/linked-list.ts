export interface ListNode<T> {
  readonly value: T;
  previous: ListNode<T> | undefined;
  next: ListNode<T> | undefined;
  list: LinkedList<T> | undefined;
}

/** First in, first out, with removal from any position in constant time. */
export class LinkedList<T> {
  size = 0;
  private head: ListNode<T> | undefined = undefined;
  private tail: ListNode<T> | undefined = undefined;

  get first(): T | undefined {
    return this.head?.value;
  }

  append(value: T): ListNode<T> {
    const node: ListNode<T> = { value, previous: this.tail, next: undefined, list: this };
    if (this.tail) this.tail.next = node;
    else this.head = node;
    this.tail = node;
    this.size++;
    return node;
  }

  toArray(): T[] {
    const values: T[] = [];
    for (let node = this.head; node; node = node.next) values.push(node.value);
    return values;
  }

  /** Takes a node out of whichever list holds it. Doing so twice is harmless. */
  static remove<T>(node: ListNode<T> | undefined): void {
    const list = node?.list;
    if (!list) return;
    if (node.previous) node.previous.next = node.next;
    else list.head = node.next;
    if (node.next) node.next.previous = node.previous;
    else list.tail = node.previous;
    node.previous = node.next = node.list = undefined;
    list.size--;
  }
}
