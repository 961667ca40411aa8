import { Instrumenter } from '@stryker-mutator/instrumenter';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';

const silent = { info() {}, debug() {}, isDebugEnabled: () => false };

export const hashOf = (...texts) => createHash('sha256').update(texts.join('\0')).digest('hex');

export const filesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => `${folder}/${name}`)
    .filter((name) => name.endsWith('.ts'))
    .sort();

/** Every mutant that Stryker makes of these files, and their sources with a switch for each. */
export async function instrument(names) {
  const originals = names.map((name) => ({ name, content: readFileSync(name, 'utf8'), mutate: true }));
  const options = { plugins: null, excludedMutations: [], ignorers: [] };
  const { files, mutants } = await new Instrumenter(silent).instrument(originals, options);
  const lines = new Map(originals.map(({ name, content }) => [name, content.split('\n')]));
  return {
    sources: new Map(files.map(({ name, content }) => [name, content])),
    mutants: mutants.map(({ id, fileName: file, location, replacement }) => ({
      id,
      file,
      line: location.start.line + 1,
      lineText: lines.get(file)[location.start.line],
      original: textAt(lines.get(file), location),
      replacement,
    })),
  };
}

function textAt(lines, { start, end }) {
  const spanned = lines.slice(start.line, end.line + 1);
  spanned.push(spanned.pop().slice(0, end.column));
  return spanned.join('\n').slice(start.column);
}

/** A uniform sample without replacement. */
export function sampleOf(mutants, size, seed) {
  return mutants
    .map((mutant) => ({ mutant, lot: hashOf(seed, mutant.id) }))
    .sort((a, b) => (a.lot < b.lot ? -1 : 1))
    .slice(0, size)
    .map(({ mutant }) => mutant);
}
