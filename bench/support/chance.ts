import { createHash } from 'node:crypto';
import { randomExponential, randomLcg, randomLogNormal } from 'd3-random';

/** A seeded stream of draws. Streams with different names have nothing to do with each other. */
export class Chance {
  /** Uniform in [0, 1). */
  readonly uniform: () => number;
  /** With a mean of 1. */
  readonly exponential: () => number;

  constructor(private readonly name: string) {
    this.uniform = randomLcg(createHash('sha256').update(name).digest().readUInt32BE() / 2 ** 32);
    this.exponential = randomExponential.source(this.uniform)(1);
  }

  fork(name: string): Chance {
    return new Chance(`${this.name} ${name}`);
  }

  /** Every doubling between the two is as likely as any other. `position`, from 0 to 1, chooses in place of chance. */
  between(low: number, high: number, position: number = this.uniform()): number {
    return low * (high / low) ** position;
  }

  /** Every value between the two is as likely as any other. */
  evenly(low: number, high: number): number {
    return low + (high - low) * this.uniform();
  }

  happens(probability: number): boolean {
    return this.uniform() < probability;
  }

  oneOf<const Choice>(choices: readonly Choice[]): Choice {
    return choices[Math.floor(this.uniform() * choices.length)]!;
  }

  /** Gives log-normal factors with a mean of 1. */
  spread(sigma: number): () => number {
    return randomLogNormal.source(this.uniform)(-(sigma ** 2) / 2, sigma);
  }
}
