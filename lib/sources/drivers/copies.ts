import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve, sep } from 'node:path';
import { logger } from '../../support/logger.js';
import { processWide } from '../../support/process-wide.js';
import { dig } from '../../support/shapes.js';
import type { PatchedDriver } from './driver.js';
import { PATCHED_DRIVERS } from './list.js';

/** A driver's package in one place on the disk. `root` ends in a separator. */
export interface Copy {
  readonly name: string;
  readonly root: string;
}

const NAMES = new Set(PATCHED_DRIVERS.map(({ name }) => name));
const PACKAGES = `${sep}node_modules${sep}`;

/** What the versions of Node throw when an ES module is required while an `import()` of it is under way. */
const MID_IMPORT = /^ERR_(REQUIRE_ESM_RACE_CONDITION|REQUIRE_CYCLE_MODULE|INTERNAL_ASSERTION)$/;

const load = createRequire(resolve('index.js'));
/** Each build that has been dealt with, by its copy's root and its place among the builds. */
const seenBuilds = processWide('driver builds', () => new Set<string>());
const reportedRoots = new Set<string>();

/** The copy of a driver that a file belongs to, if any. */
export function copyOf(file: string): Copy | undefined {
  const at = file.lastIndexOf(PACKAGES);
  if (at < 0) return undefined;
  const start = at + PACKAGES.length;
  const end = file.indexOf(sep, file[start] === '@' ? file.indexOf(sep, start) + 1 : start);
  const name = file.slice(start, end).replace(sep, '/');
  return NAMES.has(name) ? { name, root: file.slice(0, end + 1) } : undefined;
}

/** Those of which a CommonJS or JSON file has been loaded, by `require` or by `import`. */
export function loadedCopies(): Copy[] {
  const copies = Object.keys(load.cache).flatMap((file) => copyOf(file) ?? []);
  return [...new Map(copies.map((copy) => [copy.root, copy])).values()];
}

/** Those with an ES build that would be imported from the working directory, or from the main script. */
export function importableCopies(): Copy[] {
  const names = new Set(PATCHED_DRIVERS.flatMap(({ name, isInUse }) => (isInUse ? name : [])));
  return [load, createRequire(resolve(process.argv[1] ?? 'index.js'))].flatMap((from) =>
    [...names].flatMap((name) => {
      const folder = from.resolve
        .paths(name)
        ?.map((path) => join(path, name))
        .find(existsSync);
      return folder ? { name, root: `${realpathSync(folder)}${sep}` } : [];
    }),
  );
}

/** Patches those of its builds that are in use and have not been patched. */
export function patchCopy({ name, root }: Copy): void {
  const isLoaded = (file: string): boolean => join(root, file) in load.cache;
  PATCHED_DRIVERS.filter((driver) => driver.name === name).forEach((driver, index) => {
    const build = `${root}${index}`;
    if (seenBuilds.has(build) || driver.isInUse?.(isLoaded) === false) return;
    seenBuilds.add(build);
    try {
      patchBuild(driver, root);
    } catch (error) {
      // It is tried again when it opens its first socket.
      if (isBeingImported(error)) return void seenBuilds.delete(build);
      if (reportedRoots.has(root)) return;
      reportedRoots.add(root);
      logger.warn(
        `The writes of ${name} are not seen, since ${(error as Error).message}. Call markWrite() before each one that a retry must not repeat.`,
      );
    }
  });
}

function patchBuild(driver: PatchedDriver, root: string): void {
  const [lowest, highest] = driver.majors;
  const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')) as { version: string };
  const major = parseInt(version);
  if (!(major >= lowest && major <= highest)) throw new Error(`its version is ${version}`);
  const loadFile = (file: string): unknown => load(join(root, file));
  driver.patch({
    version,
    load: loadFile,
    loadIfAble(file) {
      try {
        return loadFile(file);
      } catch (error) {
        if (isBeingImported(error)) throw error;
        return undefined;
      }
    },
  });
}

function isBeingImported(error: unknown): boolean {
  return MID_IMPORT.test(String(dig(error, 'code')));
}
