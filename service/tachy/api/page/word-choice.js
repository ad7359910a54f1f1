// Choosing a word, with the pointer or the keys, and playing from it.

import { $ } from "./dom.js";
import { keepInView } from "./following.js";
import { playFromWord, togglePlaying } from "./player.js";
import { focusWord, spans } from "./words.js";

// The word on the next line, up or down, that is nearest to this one.
function onNextLine(span, step) {
  const from = span.getBoundingClientRect();
  let [best, bestBox] = [span, null];
  for (let index = span.index + step; spans[index]; index += step) {
    const box = spans[index].getBoundingClientRect();
    if (Math.abs(box.top - from.top) < from.height / 2) continue;
    if (bestBox && Math.abs(box.top - bestBox.top) >= from.height / 2) break;
    if (!bestBox || Math.abs(box.left - from.left) < Math.abs(bestBox.left - from.left))
      [best, bestBox] = [spans[index], box];
  }
  return best;
}

const forward = (span) => (getComputedStyle(span).direction === "rtl" ? -1 : 1);
const MOVES = {
  ArrowRight: (span) => spans[span.index + forward(span)],
  ArrowLeft: (span) => spans[span.index - forward(span)],
  ArrowDown: (span) => onNextLine(span, 1),
  ArrowUp: (span) => onNextLine(span, -1),
  Home: () => spans[0],
  End: () => spans.at(-1),
};

$("transcript").onkeydown = (event) => {
  const { key, target } = event;
  if (!target.matches(".word") || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (key in MOVES) {
    const next = MOVES[key](target) ?? target;
    focusWord(next);
    keepInView(next);
  } else if (key === "Enter" || (key === " " && $("player").paused)) playFromWord(target.index);
  else if (key === " ") togglePlaying();
  else return;
  event.preventDefault();
};

$("transcript").onclick = ({ target }) => {
  const span = target.matches("time") ? target.closest(".paragraph").querySelector(".word") : target;
  // A drag that selects words is no click on one.
  if (!span?.matches(".word") || getSelection().toString()) return;
  focusWord(span);
  playFromWord(span.index);
};
