// Keeps the words through a reload, in the tab's own storage, and asks before anything else would be lost.

import { onChange } from "./changes.js";
import { add, library, show } from "./library.js";
import { Transcript } from "./transcript.js";

const PLACE = `tachy ${location.pathname}`;
const VERSION = 1;
const KEPT = ["title", "spoken", "state", "names", "duration", "language", "trouble", "warnings"];
const CUT_SHORT = { state: "stopped", trouble: "The page was closed before this transcript was finished." };

function packed(transcript) {
  const fields = Object.fromEntries(KEPT.map((name) => [name, transcript[name]]));
  const words = [...transcript.words, ...transcript.tentative.map((word) => ({ ...word, unsure: true }))];
  // As arrays, three times as many words fit.
  fields.words = words.map(({ word, start, end, speaker, unsure }) => [
    word,
    start,
    end,
    speaker,
    unsure ? 1 : 0,
  ]);
  return { ...fields, ...(transcript.underWay && CUT_SHORT) };
}

function unpacked(fields) {
  const words = fields.words.map(([word, start, end, speaker, unsure]) => ({
    word,
    start,
    end,
    speaker,
    unsure,
  }));
  return new Transcript({ ...fields, words });
}

// Returns whether all the words are stored.
function save() {
  const kept = library.transcripts.filter(({ words, tentative }) => words.length + tentative.length);
  const visit = { version: VERSION, shown: kept.indexOf(library.shown), transcripts: kept.map(packed) };
  try {
    sessionStorage.setItem(PLACE, JSON.stringify(visit));
    return true;
  } catch {
    return !kept.length; // The storage is full, or turned off.
  }
}

export function restore() {
  let visit = null;
  try {
    visit = JSON.parse(sessionStorage.getItem(PLACE));
  } catch {
    // The storage is turned off.
  }
  if (visit?.version !== VERSION) return;
  const transcripts = visit.transcripts.map((fields) => add(unpacked(fields)));
  show(transcripts.at(visit.shown));
}

addEventListener("beforeunload", (event) => {
  if (!save() || library.transcripts.some(({ underWay, onlyCopy }) => underWay || onlyCopy))
    event.preventDefault();
});
// A phone may discard a hidden tab without a word.
document.addEventListener("visibilitychange", save);

// A tab may also crash, so the words are stored whenever a transcript comes, ends or goes.
let ended = "";
onChange(() => {
  const now = library.transcripts.map(({ underWay }) => underWay).join();
  if (now !== ended) save();
  ended = now;
});
