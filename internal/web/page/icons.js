const ring = 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18';

const paths = {
  back: 'M15 5l-7 7 7 7',
  check: 'M5 12.5l4.5 4.5L19 7.5',
  chevron: 'M9 6l6 6-6 6',
  close: 'M6 6l12 12M18 6L6 18',
  contrast: ring + 'v18M12 8h5M12 12h6M12 16h5',
  current: ring + 'M12 10a2 2 0 1 0 0 4 2 2 0 0 0 0-4',
  done: ring + 'M8.5 12.3l2.4 2.4 4.6-5',
  down: 'M12 5v14M6 13l6 6 6-6',
  edit: 'M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5',
  file: 'M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h4',
  globe: ring + 'c-5 5-5 13 0 18 5-5 5-13 0-18M3 12h18',
  info: ring + 'M12 11v5M12 8h.01',
  more: 'M5 11a1 1 0 1 0 .01 0M12 11a1 1 0 1 0 .01 0M19 11a1 1 0 1 0 .01 0',
  paperclip: 'M16.5 7v9a4.5 4.5 0 0 1-9 0V6a3 3 0 0 1 6 0v9.5a1.5 1.5 0 0 1-3 0V7',
  pending: ring,
  plan: 'M4 7l1.5 1.5L8 5.5M4 17l1.5 1.5L8 15.5M12 7h8M12 17h8',
  plus: 'M12 5v14M5 12h14',
  search: 'M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l4.5 4.5',
  shield: 'M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM12 8v4.5M12 16h.01',
  spark: 'M12 3l2.2 6.8L21 12l-6.8 2.2L12 21l-2.2-6.8L3 12l6.8-2.2z',
  spinner: 'M12 3a9 9 0 1 0 9 9',
  stop: 'M7 7h10v10H7z',
  terminal: 'M5 7l5 5-5 5M13 18h6',
  tool: 'M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9',
};

/** @typedef {keyof typeof paths} IconName */

/**
 * @param {IconName} name
 * @returns {SVGElement}
 */
export function icon(name) {
  const namespace = 'http://www.w3.org/2000/svg';
  const svg = document.createElementNS(namespace, 'svg');
  svg.setAttribute('viewBox', '0 0 24 24');
  svg.setAttribute('aria-hidden', 'true');
  svg.classList.add('icon');
  if (name === 'chevron' || name === 'spinner') svg.classList.add(name);
  svg.appendChild(document.createElementNS(namespace, 'path')).setAttribute('d', paths[name]);
  return svg;
}
