// Copy and the downloads, which hold the words and names that are on the screen.

import { changed, onChange } from "./changes.js";
import { $, element } from "./dom.js";
import { library } from "./library.js";
import { joinWords, paragraphsOf } from "./paragraphs.js";
import { plainSubtitles } from "./plain-subtitles.js";
import { report } from "./problems.js";
import { ask } from "./requests.js";

const COPIED_MS = 1500;
const PLAINER = "The server could not lay out the subtitles, so this browser did, with plainer line breaks.";
const downloads = document.querySelectorAll("[data-format]");

function textOf(transcript) {
  const written = ({ speaker, words }) => (speaker ? `${speaker.name}: ` : "") + joinWords(words);
  return paragraphsOf(transcript).map(written).join("\n\n");
}

async function subtitlesOf(transcript, format) {
  const paragraphs = paragraphsOf(transcript);
  const words = paragraphs.flatMap(({ speaker, words }) =>
    words.map(({ word, start, end }) => ({ word, start, end, speaker: speaker?.number })),
  );
  const names = Object.fromEntries([...transcript.cast().values()].map(({ number, name }) => [number, name]));
  const laidOut = await ask("subtitles", { format, words, names }).catch(() => null);
  transcript.warnings = transcript.warnings
    .filter((warning) => warning !== PLAINER)
    .concat(laidOut ? [] : PLAINER);
  changed();
  return laidOut ?? plainSubtitles(paragraphs, format);
}

function save(blob, { title }, extension) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: `${title.replace(/(?<=.)\.\w+$/, "")}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function download(transcript, format) {
  const text = format === "txt" ? `${textOf(transcript)}\n` : await subtitlesOf(transcript, format);
  save(new Blob([text], { type: "application/octet-stream" }), transcript, format);
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page on plain HTTP has only the older way.
  const field = element("textarea", { value: text, readOnly: true });
  $("copy").after(field);
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  $("copy").focus();
  if (!copied) throw new Error("refused");
}

function render() {
  const { words = [], spoken, audio } = library.shown ?? {};
  [$("copy"), ...downloads].forEach((button) => (button.disabled = !words.length));
  $("save-audio").hidden = !(spoken && audio);
}

$("copy").onclick = async () => {
  try {
    await copy(textOf(library.shown));
    $("copy").textContent = "Copied";
    setTimeout(() => ($("copy").textContent = "Copy"), COPIED_MS);
  } catch {
    report("The browser would not let the page copy. Select the words, or download the text.");
  }
};
$("save-audio").onclick = () => {
  const { audio } = library.shown;
  save(audio, library.shown, "wav");
  library.transcripts.filter((other) => other.audio === audio).forEach((other) => (other.onlyCopy = false));
};
downloads.forEach((button) => (button.onclick = () => download(library.shown, button.dataset.format)));
onChange(render);
