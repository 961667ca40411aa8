import { mkdir, writeFile } from 'node:fs/promises';
import { hardwareLine } from '../support/hardware.js';
import { readArguments } from './arguments.js';
import { seconds } from './report/format.js';
import { type Result, scenarioSection, targetsSection } from './report/markdown.js';
import { toSvg } from './report/svg.js';
import { runScenario } from './run-scenario.js';

const ROOT = new URL('../../../', import.meta.url);

const { scenarios, seed, updateDocs } = readArguments();
const chartFolders = updateDocs ? ['reports', 'docs/images'] : ['reports'];
const report: string[] = [];
const results: Result[] = [];

/** Progress goes to stderr, so that stdout is the Markdown alone. */
function print(markdown: string): void {
  report.push(markdown);
  console.log(markdown);
}

async function save(folder: string, file: string, content: string): Promise<void> {
  await mkdir(new URL(folder, ROOT), { recursive: true });
  await writeFile(new URL(`${folder}/${file}`, ROOT), content);
  console.error(`Wrote ${folder}/${file}\n`);
}

print(`Seed ${seed}. ${hardwareLine()}.\n`);
for (const [index, scenario] of scenarios.entries()) {
  const loadTime = seconds(scenario.arrivals.at(-1)?.dueMs ?? 0, 0);
  const runs = await runScenario(scenario, seed, (heat) => {
    const labels = heat.map(({ label }) => label).join('; ');
    console.error(`[${index + 1}/${scenarios.length}] ${scenario.name}, ${loadTime} of load: ${labels}\n`);
  });
  const result = { scenario, runs, ...scenario.judge(runs) };
  results.push(result);
  print(scenarioSection(result));
  if (!result.chart) continue;
  const svg = await toSvg(result.chart);
  for (const folder of chartFolders) await save(folder, `storm-${scenario.name}.svg`, svg);
}
print(targetsSection(results));
await save('reports', 'storm.md', report.join('\n'));
console.error(`Took ${seconds(performance.now(), 0)}.`);
