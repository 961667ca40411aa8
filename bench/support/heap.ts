/** Gives back its members in order, the least first. */
export class Heap<Member> {
  private readonly members: Member[] = [];

  constructor(private readonly isBefore: (one: Member, other: Member) => boolean) {}

  get size(): number {
    return this.members.length;
  }

  get first(): Member | undefined {
    return this.members[0];
  }

  add(member: Member): void {
    const { members } = this;
    let at = members.length;
    for (; at > 0 && this.isBefore(member, members[(at - 1) >> 1]!); at = (at - 1) >> 1)
      members[at] = members[(at - 1) >> 1]!;
    members[at] = member;
  }

  take(): Member | undefined {
    const { members, first } = this;
    const last = members.pop()!;
    let at = 0;
    for (let child = 1; child < members.length; at = child, child = 2 * at + 1) {
      if (child + 1 < members.length && this.isBefore(members[child + 1]!, members[child]!)) child++;
      if (!this.isBefore(members[child]!, last)) break;
      members[at] = members[child]!;
    }
    if (members.length > 0) members[at] = last;
    return first;
  }
}
