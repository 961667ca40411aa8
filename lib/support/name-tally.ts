import { sha256 } from './sha256.js';

const MAX_LOAD = 0.8;

/** Counts the uses of names, in 16 bytes a slot however long they are. A `Map` of them takes ten times that. */
export class NameTally {
  size = 0;
  /** Pairs of a name's hash and its count, placed by open addressing. */
  private slots = new Float64Array(8);

  /** Counts one more use of the name, and gives the new count. */
  add(name: string): number {
    if (this.size >= (this.slots.length / 2) * MAX_LOAD) this.grow();
    // 52 bits are exact in a double. 0 marks an empty slot.
    return this.addAt(parseInt(sha256(name).slice(0, 13), 16) + 1, 1);
  }

  private addAt(hash: number, amount: number): number {
    const { slots } = this;
    let at = (hash * 2) % slots.length;
    while (slots[at] !== 0 && slots[at] !== hash) at = (at + 2) % slots.length;
    if (slots[at] === 0) this.size++;
    slots[at] = hash;
    return (slots[at + 1] = (slots[at + 1] as number) + amount);
  }

  private grow(): void {
    const old = this.slots;
    this.slots = new Float64Array(old.length * 2);
    this.size = 0;
    for (let at = 0; at < old.length; at += 2) if (old[at] !== 0) this.addAt(old[at] as number, old[at + 1] as number);
  }
}
