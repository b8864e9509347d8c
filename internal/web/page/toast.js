import { ApiError } from './api.js';
import { byId, h } from './dom.js';
import { icon } from './icons.js';

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof ApiError ? error.message : 'The server did not answer; check that `parley serve` is running');

/**
 * Waits for an action and shows its failure, if any.
 * @param {Promise<unknown>} action
 * @returns {Promise<boolean>} whether it succeeded
 */
export async function attempt(action) {
  try {
    await action;
    return true;
  } catch (error) {
    // The sign-in dialog tells of a missing token.
    if (!(error instanceof ApiError && error.code === 'UNAUTHORIZED')) complain(messageOf(error));
    return false;
  }
}

/** @param {string} message */
export function complain(message) {
  /** @type {() => void} */
  const dismiss = () => toast.remove();
  const toast = h('div', {}, message, h('button', { class: 'quiet', 'aria-label': 'Dismiss', click: dismiss }, icon('close')));
  byId('toasts').append(toast);
  setTimeout(dismiss, 12_000);
}
