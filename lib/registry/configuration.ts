import { isDeepStrictEqual } from 'node:util';
import { BreakwaterConfigError } from '../support/options.js';
import type { Layers } from './dependency-settings.js';
import { type GivenDependency, overlayDependency } from './dependency.options.js';
import { mildest } from './mode.js';

/** What the modules and `registry.configure` say of one dependency. It never changes: each addition gives a new one. */
export class Configuration {
  constructor(
    private readonly defaults: GivenDependency,
    /** With `changes` laid over it. */
    readonly root?: GivenDependency,
    readonly features?: GivenDependency,
    /** What `registry.configure` has said. */
    readonly changes?: GivenDependency,
  ) {}

  /** Whether anything names the dependency. */
  get isGiven(): boolean {
    return (this.root ?? this.features) !== undefined;
  }

  withChanges(changes: GivenDependency, place: string): Configuration {
    const over = (lower: GivenDependency = {}): GivenDependency => overlayDependency(lower, changes, place);
    return new Configuration(this.defaults, over(this.root), this.features, over(this.changes));
  }

  withFeature(feature: GivenDependency, place: string): Configuration {
    const { defaults, root, features = {} } = this;
    const merged = overlayDependency(features, feature, place);
    // Nest makes modules in no fixed order, so the result must not depend on which came first.
    if (!isDeepStrictEqual(merged, overlayDependency(feature, features, place))) {
      throw new BreakwaterConfigError(
        place,
        'another forFeature gives one of these options a different value. Set it in only one of them.',
      );
    }
    return new Configuration(defaults, root, merged, this.changes);
  }

  /** A feature's numbers are more exact than the root's `defaults`, but it cannot switch on what those switch off. */
  layers(place: string): Pick<Layers, 'defaults' | 'overrides'> {
    const { defaults, root = {}, features } = this;
    if (!features) return { defaults, overrides: root };
    const mode = features.mode && mildest(features.mode, defaults.mode);
    const switches = Object.fromEntries(Object.entries(features.switches ?? {}).filter(([, isOn]) => !isOn));
    return { defaults, overrides: overlayDependency({ ...features, mode, switches }, root, place) };
  }
}
