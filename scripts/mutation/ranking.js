import { dirname } from 'node:path';

/** Cut short, so that `classify` meets `classification`. */
const wordsOf = (path) =>
  path
    .split(/\W/)
    .slice(1, -1)
    .map((word) => word.slice(0, 6));

/** Orders tests by their chance of killing a mutant, for the time that they take. */
export function createRanking(mutants, tests) {
  const reachers = new Map(mutants.map(({ id }) => [id, tests.filter(({ reached }) => reached.has(id))]));
  const sources = new Map(tests.map(({ file, source }) => [file, source]));
  const kills = [];

  /** For each test file, the rare words that it shares with the mutant's line, such as an error's code. */
  function mentionsOf({ lineText }) {
    const mentions = new Map();
    for (const word of new Set(lineText.match(/\w{5,}/g))) {
      const files = [...sources].filter(([, source]) => source.includes(word));
      for (const [file] of files) mentions.set(file, (mentions.get(file) ?? 0) + 1 / files.length ** 2);
    }
    return mentions;
  }

  function rank(mutant, candidates) {
    const folder = dirname(mutant.file);
    const neighbours = mutants.filter(({ file }) => dirname(file) === folder);
    const closeness = ({ file, line }) => (file === mutant.file ? 1 / (1 + Math.abs(line - mutant.line) / 10) : 0.002);
    const merits = new Map();
    const credit = (test, merit) => merits.set(test, (merits.get(test) ?? 0) + merit);
    // A test that reaches nearby code which few others do is probably about that code.
    for (const other of neighbours)
      for (const test of reachers.get(other.id)) credit(test, closeness(other) / reachers.get(other.id).length);
    for (const kill of kills) if (dirname(kill.file) === folder) credit(kill.test, closeness(kill));

    const words = wordsOf(mutant.file);
    const mentions = mentionsOf(mutant);
    const alike = new Map();
    // Every test is a candidate for code that runs at import. One that never enters its file seldom depends on it.
    const users = new Set(neighbours.filter(({ file }) => file === mutant.file).flatMap(({ id }) => reachers.get(id)));
    return candidates
      .map((test) => {
        const merit = merits.get(test) ?? 0;
        // Tests of one file that reach the same code tend to fail together.
        const kind = `${test.file} ${merit}`;
        alike.set(kind, (alike.get(kind) ?? 0) + 1);
        const named = 2 ** wordsOf(test.file).filter((word) => words.includes(word)).length;
        const affinity = named * (1 + 100 * (mentions.get(test.file) ?? 0));
        return { test, worth: ((merit + 0.001) * affinity) / Math.sqrt(alike.get(kind)) / (test.ms + 1) };
      })
      .sort((a, b) => users.has(b.test) - users.has(a.test) || b.worth - a.worth)
      .map(({ test }) => test);
  }

  return {
    rank,
    reachersOf: ({ id }) => reachers.get(id),
    noteKill: ({ file, line }, test) => kills.push({ file, line, test }),
  };
}
