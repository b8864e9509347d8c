// Draws one entry of the thread.
/** @import {Child} from './dom.js' */
/** @import {IconName} from './icons.js' */
/** @import {Transcript} from './transcript.js' */
/** @import {Step, Turn} from './types.js' */
import { renderAttachment, renderLong } from './content.js';
import { h } from './dom.js';
import { cost, dotted, duration, explain, tokens } from './format.js';
import { icon } from './icons.js';
import { renderMarkdown } from './markdown.js';
import { toolBody, toolSummary } from './tool.js';

/** @typedef {{transcript: Transcript, dir: string, choices: Map<string, boolean>}} Context */

/** @type {Record<string, IconName>} */
const stepIcons = { completed: 'done', in_progress: 'current', cancelled: 'close' };

/** @type {(at: number, context: Context) => HTMLElement} */
export function renderEntry(at, context) {
  const { id, kind } = context.transcript.entries[at];
  const turn = context.transcript.turnEndingAt(at);
  return h('article', { class: `entry ${kind}`, 'data-id': id }, renderBody(at, context), turn && renderOutcome(turn));
}

/** @type {(at: number, context: Context) => Child | Child[]} */
function renderBody(at, { transcript, dir, choices }) {
  const { id, kind, text = '', attachments = [], plan = [], operation, diffs = [], severity } = transcript.entries[at];

  /** @type {(style: string, open: boolean, summary: Child[], body: () => Child[]) => HTMLElement} */
  const disclosure = (style, open, summary, body) => {
    const details = h('details', { class: style, open: choices.get(id) ?? open });
    const build = () => details.childElementCount === 1 && details.append(h('div', {}, body()));
    const click = () => {
      choices.set(id, !details.open);
      build();
    };
    details.append(h('summary', { click }, summary, icon('chevron')));
    if (details.open) build();
    return details;
  };

  if (operation) {
    const terminals = transcript.terminalsOf(operation.id);
    // While a call waits, its request shows the same detail.
    const telling = diffs.length > 0 || operation.kind === 'execute_command' || terminals.length > 0 || operation.phase === 'failed';
    return disclosure('card', telling && operation.phase !== 'awaiting_permission', toolSummary(operation), () => toolBody(operation, diffs, terminals, dir));
  }
  switch (kind) {
    case 'user_message':
      return h('div', { class: 'bubble' }, renderLong(text, choices, id), attachments.map(renderAttachment));
    case 'assistant_thought':
      return disclosure('thought', false, [icon('spark'), h('span', {}, 'Thinking'), h('span', { class: 'clip' }, text.slice(0, 200))],
        () => [renderLong(text, choices, `${id} text`, renderMarkdown)]);
    case 'notice':
      return h('div', { class: 'note', 'data-severity': severity }, icon('info'), renderLong(text, choices, id));
    case 'plan': {
      const done = plan.filter((step) => step.status === 'completed').length;
      return disclosure('card', true, [icon('plan'), h('span', { class: 'clip' }, 'Plan'), h('span', { class: 'phase' }, `${done} of ${plan.length}`)],
        () => [h('ul', { class: 'part steps' }, plan.map(renderStep))]);
    }
    default:
      return [renderLong(text, choices, id, renderMarkdown), ...attachments.map(renderAttachment)];
  }
}

/** @type {(step: Step) => HTMLElement} */
function renderStep({ content, status = '' }) {
  const known = Object.hasOwn(stepIcons, status);
  return h('li', { class: known && status, title: status.replace('_', ' ') }, icon(known ? stepIcons[status] : 'pending'), content);
}

/** @type {(turn: Turn) => HTMLElement} */
function renderOutcome({ status, error, stopReason, usage, startedAt, completedAt }) {
  if (status === 'failed') return h('p', { class: 'outcome failed' }, error ? explain(error) : 'The turn failed');
  const short = stopReason && stopReason !== 'end_turn' && `Stopped: ${stopReason.replaceAll('_', ' ')}`;
  const took = startedAt && completedAt && duration(Date.parse(completedAt) - Date.parse(startedAt));
  return h('p', { class: 'outcome' }, dotted(status === 'cancelled' ? 'Cancelled' : short || 'Done', took, tokens(usage), cost(usage)));
}
