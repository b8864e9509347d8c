// Turns the reader's files into parts of a prompt.
/** @import {Block, Capabilities} from './types.js' */

/** The default limit of a prompt. A larger file is refused unread. */
export const largestFile = 32 << 20;

/** @type {(file: File) => Promise<string>} */
const base64 = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(String(reader.result).slice(String(reader.result).lastIndexOf(',') + 1));
  reader.onerror = () => reject(reader.error);
  reader.readAsDataURL(file);
});

/** @type {(file: File) => Promise<string | undefined>} */
async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { '255,254': 'utf-16le', '254,255': 'utf-16be' }[bytes.subarray(0, 2).join()] ?? 'utf-8';
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    return text.includes('\0') ? undefined : text;
  } catch {
    return undefined;
  }
}

/**
 * The content travels with the prompt, since the agent may be on another machine.
 * @type {(file: File, can: Capabilities) => Promise<Block>}
 */
export async function toBlock(file, can) {
  const { name, type: mimeType } = file;
  if (/^image\/(png|jpeg|gif|webp)$/.test(mimeType)) return { type: 'image', mimeType, data: await base64(file) };
  if (/^audio\//.test(mimeType)) return { type: 'audio', mimeType, data: await base64(file) };
  const uri = `attachment:${encodeURIComponent(name)}`;
  const text = mimeType === 'application/pdf' ? undefined : await textOf(file);
  if (text === undefined) return { type: 'resource', resource: { uri, mimeType: mimeType || 'application/octet-stream', blob: await base64(file) } };
  return can.embeddedContext ? { type: 'resource', resource: { uri, text } } : { type: 'text', text: `\n\nThe file ${name}:\n\n${text}` };
}
