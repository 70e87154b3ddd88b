// Small helpers for finding elements and showing notices.

export const one = (selector, root = document) => root.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const NOTICE_MS = 6000;
const timers = new Map();

// Shows a notice for a few seconds.
export function flash(notice) {
  notice.hidden = false;
  clearTimeout(timers.get(notice));
  timers.set(notice, setTimeout(() => (notice.hidden = true), NOTICE_MS));
}
