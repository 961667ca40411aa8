import { fork } from 'node:child_process';
import { once } from 'node:events';

/** Starts a script of this folder, whose CPU time is then not counted. It takes one question at a time. */
export function startHelper<Answer, Question extends object = object>(
  script: string,
): (question: Question) => Promise<Answer> {
  // Without the parent's flags, such as --cpu-prof.
  const child = fork(new URL(script, import.meta.url), { execArgv: [] });
  child.on('exit', (code) => {
    throw new Error(`${script} exited with ${code}.`);
  });
  return async (question) => {
    child.send(question);
    const [answer] = await once(child, 'message');
    return answer as Answer;
  };
}

/** The helper's side. It ends with its parent, or when an answer throws. */
export function answerWith<Question>(answer: (question: Question) => Promise<object>): void {
  process.on('disconnect', () => process.exit());
  process.on('message', async (question) => process.send?.(await answer(question as Question)));
}
