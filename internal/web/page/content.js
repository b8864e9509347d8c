// Long text, and the parts of a message that are not text.
/** @import {Block} from './types.js' */
import { h, link } from './dom.js';

/** Longer text is shown by its ends, as it is, until the reader asks for all. */
const longText = 100_000;

/** @type {(text: string) => HTMLElement} */
const plain = (text) => h('div', { class: 'plain' }, text);

/**
 * @param {string} text
 * @param {Map<string, boolean>} [expanded] remembers, under key, that the reader asked for all
 * @param {string} [key]
 * @param {(text: string) => HTMLElement} [render]
 * @returns {HTMLElement}
 */
export function renderLong(text, expanded, key = '', render = plain) {
  if (text.length <= longText) return render(text);
  if (expanded?.get(key)) return plain(text);
  const click = () => {
    expanded?.set(key, true);
    ends.replaceWith(plain(text));
  };
  const ends = h('div', {},
    plain(text.slice(0, 4000)),
    h('button', { type: 'button', class: 'edge', click }, `Show ${(text.length - 8000).toLocaleString('en')} more characters`),
    plain(text.slice(-4000)));
  return ends;
}

/**
 * Shows a picture that came with the message. Nothing is fetched from an address.
 * @type {(block: Block) => HTMLElement}
 */
export function renderAttachment({ type, data, mimeType = '', uri, name, resource }) {
  if (data && /^image\/(png|jpeg|gif|webp)$/.test(mimeType)) {
    return h('img', { class: 'attachment', alt: name ?? 'Image', src: `data:${mimeType};base64,${data}` });
  }
  const address = uri ?? resource?.uri ?? '';
  const attached = address.startsWith('attachment:') && new URLSearchParams(`name=${address.slice(11)}`).get('name');
  return h('div', { class: 'attachment muted' }, link(address, [`[${name || attached || address || mimeType || type}]`]));
}
