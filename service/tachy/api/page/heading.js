// What stands above the words: the title, the facts, the notes, and what can be done with the whole.

import { onChange } from "./changes.js";
import { $, element, setShown, setText } from "./dom.js";
import { enqueue } from "./file-queue.js";
import { library, remove } from "./library.js";
import { attachAudio } from "./playable.js";
import { clock, counted, languageName, stateOf } from "./wording.js";

const SILENT_FILE =
  "No speech was heard in this file. If it should have some, check that it is not silent or very faint.";
const SILENT_MICROPHONE =
  "No speech was heard. Check that the browser uses the right microphone, and that it is not muted.";
const UNPLAYABLE = "This browser cannot play the file's format, so its words cannot be played here.";

let notesShown = "";

function factsOf(transcript) {
  if (transcript.underWay) return [`${stateOf(transcript)}…`];
  const { duration, language, words, playable } = transcript;
  const speakers = new Set(transcript.cast().values()).size;
  return [
    duration && clock(duration),
    language && languageName(language),
    speakers > 1 && counted(speakers, "speaker"),
    stateOf(transcript),
    playable && words.length && "Click one to hear it",
  ];
}

function notesOf({ state, trouble, warnings, words, spoken, playable }) {
  const silent = state === "done" && !words.length && (spoken ? SILENT_MICROPHONE : SILENT_FILE);
  return [trouble, silent, ...warnings, playable === false && words.length && UNPLAYABLE].filter(Boolean);
}

function render() {
  const transcript = library.shown;
  $("welcome").hidden = Boolean(transcript);
  $("sheet").hidden = !transcript;
  document.title = transcript ? `${transcript.title} · tachy` : "tachy";
  if (!transcript) return;
  setText($("title"), transcript.title);
  setText($("status"), factsOf(transcript).filter(Boolean).join(" · "));
  const notes = notesOf(transcript);
  if (notes.join() !== notesShown)
    $("notes").replaceChildren(...notes.map((note) => element("li", {}, note)));
  notesShown = notes.join();
  const ended = !transcript.underWay;
  setShown($("attach"), ended && !transcript.audio);
  setShown($("again"), ended && Boolean(transcript.audio));
  setShown($("remove"), ended);
}

// The new transcript stands beside the old one, unless that has no words to lose.
$("again").onclick = () => {
  const old = library.shown;
  const { title, audio, spoken, onlyCopy, words } = old;
  const [added] = enqueue([{ title, audio, spoken, onlyCopy }]);
  if (words.length) return;
  library.shown = added;
  remove(old);
};
$("remove").onclick = () => {
  const { title, words, onlyCopy } = library.shown;
  if (
    (words.length || onlyCopy) &&
    !confirm(`Remove ${title}${onlyCopy ? " and its audio" : ""} from this page?`)
  )
    return;
  remove(library.shown);
  if (!library.shown) $("choose").focus();
};
$("attach").onclick = () => $("attached").click();
$("attached").onchange = ({ target }) => {
  if (target.files.length) attachAudio(library.shown, target.files[0]);
  target.value = "";
};
onChange(render);
