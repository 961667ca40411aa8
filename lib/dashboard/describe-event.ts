import type { BreakwaterEvent } from '../registry/policy-types.js';

/** An event in words. They hold nothing that differs from call to call, so that like events merge, and no error. */
export function describeEvent(event: BreakwaterEvent): string {
  const say = (did: string, wouldHave: string): string => (event.observed ? `Would have ${wouldHave}` : did);
  switch (event.type) {
    case 'state-change': {
      const change = `${event.partition === undefined ? 'Circuit' : 'A key’s circuit'} went from ${event.from} to ${event.to}`;
      return event.observed ? `${change} (observed only)` : change;
    }
    case 'limit-change':
      return `${say('Moved', 'moved')} the limit ${event.to > event.from ? 'up' : 'down'}: ${event.reason}`;
    case 'retry':
      return say('Retried', 'retried');
    case 'retry-withheld':
      return `${say('Withheld', 'withheld')} a retry: ${event.reason}`;
    case 'refused':
      return `${say('Refused', 'refused')} a call: ${event.reason}`;
    case 'deadline':
      return `${say('Cut', 'cut')} work at its ${event.limit} deadline of ${event.ms} ms`;
    case 'caller-deadline':
      return 'Cut work at its caller’s deadline';
    case 'fallback':
      return say('Fell back', 'fallen back');
    case 'fallback-withheld':
      return `${say('Withheld', 'withheld')} a fallback: ${event.reason}`;
    case 'hedge':
      return say('Hedged', 'hedged');
    case 'hedge-won':
      return 'A hedge won';
    case 'rate-limit-wait':
      return `${say('Waited', 'waited')} for the rate limit`;
    case 'rate-limit-pause':
      return `${say('Paused', 'paused')} because the server turned a request away`;
    default:
      return (event satisfies never as { type: string }).type;
  }
}
