// The paragraphs on the screen. New words are appended, so that a selection or the focus stays where it is.

import { onChange } from "./changes.js";
import { $, element, setText } from "./dom.js";
import { library } from "./library.js";
import { joinWords, place, spaceBetween } from "./paragraphs.js";
import { nameButton, paint } from "./speakers.js";
import { clock } from "./wording.js";

const NEAR_THE_END_PIXELS = 80;

// The element of each word, in the transcript's order.
export const spans = [];

const sheet = $("sheet");
const tentative = element("span", { id: "interim" });
const scrolledTo = new WeakMap();
let drawn = { paragraphs: [] };

function newParagraph(speaker, start) {
  const margin = element("div", { className: "margin" }, element("time", {}, clock(start)));
  // The names above the transcript are the ones for the keyboard.
  if (speaker) margin.prepend(nameButton(speaker, { tabIndex: -1 }));
  const paragraph = element("div", { className: "paragraph" }, margin, element("p", { dir: "auto" }));
  $("transcript").append(speaker ? paint(paragraph, speaker) : paragraph);
}

const lastText = () => $("transcript").lastChild.lastChild;

function append(transcript, cast) {
  for (const word of transcript.words.slice(spans.length)) {
    const { speaker, words } = place(drawn.paragraphs, word, cast);
    if (words.length === 1) newParagraph(speaker, word.start);
    const span = element(
      "span",
      { className: word.unsure ? "word unsure" : "word", index: spans.length },
      word.word,
    );
    lastText().append(spaceBetween(words.at(-2), word), span);
    spans.push(span);
  }
}

function showTentative({ words, tentative: guesses }) {
  if (!guesses.length) return;
  if (!words.length) newParagraph(null, guesses[0].start);
  setText(tentative, spaceBetween(words.at(-1), guesses[0]) + joinWords(guesses));
  lastText().append(tentative);
}

function render() {
  const transcript = library.shown;
  const switched = transcript !== drawn.transcript;
  const atTheEnd = sheet.scrollTop + sheet.clientHeight >= sheet.scrollHeight - NEAR_THE_END_PIXELS;
  const top = switched ? (scrolledTo.get(transcript) ?? 0) : sheet.scrollTop;
  const focused = switched ? -1 : spans.indexOf(document.activeElement);
  const cast = transcript?.cast() ?? new Map();
  const basis = { transcript, words: transcript?.words, names: transcript?.names, labelled: cast.size > 0 };
  const anew = !spans.length || Object.keys(basis).some((name) => basis[name] !== drawn[name]);
  tentative.remove();
  if (anew) {
    drawn = { ...basis, paragraphs: [] };
    spans.length = 0;
    $("transcript").replaceChildren();
  }
  if (!transcript) return;
  append(transcript, cast);
  showTentative(transcript);
  $("transcript").classList.toggle("labelled", basis.labelled);
  $("transcript").classList.toggle("playable", Boolean(transcript.playable));
  $("transcript").lang = transcript.language ?? "";
  if (anew) {
    sheet.scrollTop = top;
    if (spans.length) makeTabStop(spans[focused] ?? spans[0]);
    spans[focused]?.focus({ preventScroll: true });
  }
  // A file is read from its start, and speech is watched at its end.
  if (["listening", "finishing"].includes(transcript.state) && (atTheEnd || switched))
    sheet.scrollTop = sheet.scrollHeight;
}

// The whole transcript is one stop for the Tab key: this word.
function makeTabStop(span) {
  drawn.tabStop = Object.assign(span, { tabIndex: 0, role: "button" });
}

export function focusWord(span) {
  const before = drawn.tabStop;
  makeTabStop(span);
  span.focus({ preventScroll: true });
  if (before !== span) ["tabindex", "role"].forEach((name) => before.removeAttribute(name));
}

sheet.addEventListener("scroll", () => drawn.transcript && scrolledTo.set(drawn.transcript, sheet.scrollTop));
onChange(render);
