/** A member of at most one list. It carries its own links, so that joining a list allocates nothing. */
export class Link {
  previous: this | undefined = undefined;
  next: this | undefined = undefined;
  list: LinkedList<this> | undefined = undefined;

  /** Leaves its list in constant time. Doing so twice is harmless. */
  unlink(): void {
    const { list, previous, next } = this;
    if (!list) return;
    if (previous) previous.next = next;
    else list.first = next;
    if (next) next.previous = previous;
    else list.last = previous;
    this.previous = this.next = this.list = undefined;
    list.size--;
  }
}

/** A link for a value that is not one itself. */
export class LinkTo<Value> extends Link {
  constructor(readonly value: Value) {
    super();
  }
}

/** First in, first out. */
export class LinkedList<Member extends Link> {
  size = 0;
  first: Member | undefined = undefined;
  last: Member | undefined = undefined;

  append(member: Member): Member {
    member.list = this;
    member.previous = this.last;
    if (this.last) this.last.next = member;
    else this.first = member;
    this.last = member;
    this.size++;
    return member;
  }

  toArray(): Member[] {
    const members: Member[] = [];
    for (let member = this.first; member; member = member.next) members.push(member);
    return members;
  }
}
