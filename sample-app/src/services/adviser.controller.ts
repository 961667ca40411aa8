import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Query, StreamableFile } from '@nestjs/common';
import { z } from 'zod';

const WORD_MS = 20;

/** Stands in for two language models, whose answers come a word at a time. */
@Controller('advice')
export class AdviserController {
  @Get()
  advise(
    @Query('q', { schema: z.string('Give one query, such as /advice?q=rope') }) query: string,
    @Query('model') model?: string,
  ): StreamableFile {
    const more = model === 'apprentice' ? '' : ', and let it dry in the shade';
    const words = slowly(`Rinse your ${query} in fresh water${more}.\n`);
    return new StreamableFile(Readable.from(words), { type: 'text/plain' });
  }
}

async function* slowly(text: string): AsyncGenerator<string> {
  for (const word of text.split(/(?<= )/)) yield await sleep(WORD_MS, word);
}
