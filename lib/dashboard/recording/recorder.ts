import { detached } from '../../context/call-context.js';
import type { DependencyRegistry } from '../../registry/dependency.registry.js';
import { FRAME_MS } from '../view.js';
import { Recording } from './recording.js';

/** How long the recording goes on after the last look. */
const LINGER_MS = 300_000;

/** Keeps a recording while someone watches. At other times the registry builds no `traffic` event. */
export class Recorder {
  private recording: Recording | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private watchedAt = 0;

  constructor(private readonly registry: DependencyRegistry) {}

  /** Starts the recording, or keeps it going. */
  watch(): Recording {
    const recording = (this.recording ??= new Recording(this.registry));
    this.timer ??= detached(() => setInterval(() => this.tick(recording), FRAME_MS).unref());
    this.watchedAt = recording.stopwatch.ms;
    return recording;
  }

  stop(): void {
    clearInterval(this.timer);
    this.recording?.stop();
    this.recording = this.timer = undefined;
  }

  private tick(recording: Recording): void {
    recording.tick();
    if (recording.stopwatch.ms - this.watchedAt >= LINGER_MS) this.stop();
  }
}
