// Finding and making elements. Strings always become text, never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A screen reader repeats a live region whenever it is written, and a selection in it is lost.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// For a control that may have the focus, which hiding it would throw back to the top of the page.
export function setShown(target, shown) {
  if (!shown && target.contains(document.activeElement)) $("sheet").focus({ preventScroll: true });
  target.hidden = !shown;
}
