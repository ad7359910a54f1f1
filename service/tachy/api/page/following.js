// Marks the playing word and keeps it in view, unless the reader has scrolled away from it.

import { $, setShown } from "./dom.js";

const EDGE_PIXELS = 72;

const sheet = $("sheet");
const prefersStill = matchMedia("(prefers-reduced-motion: reduce)");
let marked = null;
let following = true;

// The part of the sheet that its heading does not cover.
function view() {
  const { top, bottom } = sheet.getBoundingClientRect();
  return { top: Math.max(top, $("heading").getBoundingClientRect().bottom), bottom };
}

function isInView(span, edge = 0) {
  const [box, { top, bottom }] = [span.getBoundingClientRect(), view()];
  return box.top >= top && box.bottom <= bottom - Math.min(edge, (bottom - top) / 4);
}

export function keepInView(span, { edge = 0, behavior = "instant" } = {}) {
  if (isInView(span, edge)) return;
  const { top, bottom } = view();
  sheet.scrollBy({ top: span.getBoundingClientRect().top - (top + (bottom - top) / 4), behavior });
}

// After a jump, the word is brought into view wherever the reader was.
export function markPlaying(span, jumped) {
  if (span === marked && !jumped) return;
  const newLine = span?.offsetTop !== marked?.offsetTop;
  marked?.classList.remove("playing");
  span?.classList.add("playing");
  marked = span;
  following ||= jumped;
  if (span && jumped) keepInView(span);
  else if (span && following && newLine) {
    const glides = isInView(span) && !prefersStill.matches && !document.hidden;
    keepInView(span, { edge: EDGE_PIXELS, behavior: glides ? "smooth" : "instant" });
  }
  offerTheWayBack();
}

export function offerTheWayBack() {
  setShown($("follow"), Boolean(marked) && !following && !$("player").paused);
}

sheet.addEventListener("scroll", () => {
  following = !marked || isInView(marked);
  offerTheWayBack();
});
$("follow").onclick = () => markPlaying(marked, true);
