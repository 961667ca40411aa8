import 'reflect-metadata';
import { Logger } from '@nestjs/common';
import { afterEach, beforeEach, vi } from 'vitest';
import { runCleanups } from './cleanup.js';
import { logs, recordingLogger } from './logs.js';

beforeEach(() => {
  logs.length = 0;
  Logger.overrideLogger(recordingLogger);
});

afterEach(async () => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  await runCleanups();
});
