/** @import {Block, Capabilities, Session} from './types.js' */
import { call, sessionPath } from './api.js';
import { largestFile, toBlock } from './attach.js';
import { byId, fill, h } from './dom.js';
import { icon } from './icons.js';
import { attempt, complain } from './toast.js';

/** @typedef {{name: string, block: Promise<Block>}} Attachment */
/** @typedef {{text: string, attachments: Attachment[]}} Draft */

const form = /** @type {HTMLFormElement} */ (byId('composer'));
const box = /** @type {HTMLTextAreaElement} */ (byId('prompt'));
const picker = /** @type {HTMLInputElement} */ (byId('picker'));
const hasKeyboard = !matchMedia('(pointer: coarse)').matches;

/** @type {Map<string, Draft>} What has been typed and attached for each session. */
const drafts = new Map();
/** @type {Draft} The one in the box. */
let shown = { text: '', attachments: [] };

function showDraft() {
  if (box.value !== shown.text) box.value = shown.text;
  fill(byId('attachments'), shown.attachments.map((attachment) => {
    const click = () => {
      shown.attachments = shown.attachments.filter((other) => other !== attachment);
      showDraft();
      box.focus();
    };
    return h('span', {}, h('span', { class: 'clip' }, attachment.name),
      h('button', { type: 'button', class: 'quiet', 'aria-label': `Remove ${attachment.name}`, click }, icon('close')));
  }));
}

/** The prompt box and its buttons. */
export class Composer {
  /** Prompts go one at a time, so that they are queued in the order typed. */
  #sending = Promise.resolve();
  /** @type {Capabilities} */
  #can = {};
  #id;
  #draft;
  #onSend;

  /**
   * @param {string} id
   * @param {() => void} onSend
   */
  constructor(id, onSend) {
    this.#id = id;
    this.#onSend = onSend;
    this.#draft = shown = drafts.get(id) ?? { text: '', attachments: [] };
    drafts.set(id, shown);
    showDraft();
    if (hasKeyboard && !document.activeElement?.matches('.session')) box.focus();
    box.oninput = () => (this.#draft.text = box.value);
    box.onkeydown = (event) => {
      if (event.key !== 'Enter' || event.shiftKey || event.isComposing || !hasKeyboard) return;
      event.preventDefault();
      this.#submit((event.ctrlKey || event.metaKey) && !byId('steer').hidden);
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#submit(false);
    };
    byId('steer').onclick = () => this.#submit(true);
    byId('attach').onclick = () => picker.click();
    picker.onchange = () => {
      this.#attach(picker.files);
      picker.value = '';
    };
    // What a spreadsheet copies is both text and a picture of it.
    box.onpaste = (event) => event.clipboardData?.types.includes('text/plain') || this.#attach(event.clipboardData?.files, event);
    form.ondragover = (event) => event.dataTransfer?.types.includes('Files') ? event.preventDefault() : undefined;
    form.ondrop = (event) => this.#attach(event.dataTransfer?.files, event);
  }

  /** @param {Session} session */
  update({ id, status, activeTurn, capabilities = {} }) {
    this.#can = capabilities;
    form.hidden = status === 'closed' || status === 'damaged';
    byId('send').textContent = activeTurn ? 'Queue' : 'Send';
    byId('steer').hidden = !activeTurn || !capabilities.steering;
    byId('cancel').hidden = !activeTurn;
    // By id, so that a late click cannot cancel the next turn.
    byId('cancel').onclick = () => attempt(call('POST', sessionPath(id, 'turns', activeTurn ?? '', 'cancel')));
  }

  /**
   * @param {FileList | null} [files]
   * @param {Event} [event] the one that brought them
   */
  #attach(files, event) {
    if (!files?.length) return;
    event?.preventDefault();
    for (const file of files) {
      if (file.size > largestFile) {
        complain(`${file.name} is larger than ${largestFile >> 20} MiB. Put it in the session's directory and name it in the prompt`);
        continue;
      }
      const attachment = { name: file.name, block: toBlock(file, this.#can) };
      this.#draft.attachments.push(attachment);
      attachment.block.catch(() => {
        complain(`${file.name} cannot be read`);
        this.#draft.attachments = this.#draft.attachments.filter((other) => other !== attachment);
        showDraft();
      });
    }
    showDraft();
  }

  /** @param {boolean} steering */
  #submit(steering) {
    const draft = this.#draft;
    const { text, attachments } = draft;
    if (!text.trim() && !attachments.length) return box.focus();
    Object.assign(draft, { text: '', attachments: [] });
    showDraft();
    this.#onSend();
    const send = async () => {
      const body = { prompt: text, attachments: await Promise.all(attachments.map(({ block }) => block)) };
      await (steering ? call('POST', sessionPath(this.#id, 'steer'), body) : call('POST', sessionPath(this.#id, 'turns'), { ...body, nonInteractive: 'wait' }));
    };
    this.#sending = this.#sending.then(async () => {
      if (await attempt(send())) return;
      // What was refused goes back, ahead of anything typed since.
      draft.text = [text, draft.text].filter(Boolean).join('\n');
      draft.attachments.unshift(...attachments);
      showDraft();
    });
  }
}
