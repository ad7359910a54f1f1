// Subtitles made in the browser, for when the server, which breaks lines by grammar, cannot be asked.

import { endsSentence, joinWords } from "./paragraphs.js";

const LINE_CHARACTERS = 42;
const LONGEST_CUE_SECONDS = 7;
const COMFORTABLE_CUE_SECONDS = 1;
const ESCAPES = {
  srt: { "<": "‹", ">": "›", "{": "(", "}": ")" }, // SubRip has no escapes for its styling marks.
  vtt: { "<": "&lt;", ">": "&gt;", "&": "&amp;" },
};

function stamp(seconds, format) {
  const ms = Math.round(seconds * 1000);
  const time = String(Math.floor(ms / 3_600_000)).padStart(2, "0") + new Date(ms).toISOString().slice(13, 23);
  return format === "srt" ? time.replace(".", ",") : time;
}

function cuesOf({ speaker, words }, format) {
  const label = speaker && format === "srt" ? `[${speaker.name}] ` : "";
  const cues = [];
  for (const word of words) {
    const cue = cues.at(-1);
    const line = cue?.lines.at(-1);
    const fits =
      cue &&
      (cue.lines.length === 1 ? label : "").length + joinWords([...line, word]).length <= LINE_CHARACTERS;
    if (
      !cue ||
      endsSentence(line.at(-1)) ||
      word.end - cue.start > LONGEST_CUE_SECONDS ||
      (!fits && cue.lines.length === 2)
    ) {
      cues.push({ speaker, label, start: word.start, lines: [[word]] });
    } else if (fits) line.push(word);
    else cue.lines.push([word]);
    cues.at(-1).end = word.end;
  }
  return cues;
}

export function plainSubtitles(paragraphs, format) {
  const escaped = (text) => text.replace(/[<>{}&]/g, (mark) => ESCAPES[format][mark] ?? mark);
  const cues = paragraphs.flatMap((paragraph) => cuesOf(paragraph, format));
  const blocks = cues.map(({ speaker, label, start, end, lines }, index) => {
    const until = Math.min(
      Math.max(end, start + COMFORTABLE_CUE_SECONDS),
      cues[index + 1]?.start ?? Infinity,
    );
    const times = `${stamp(start, format)} --> ${stamp(Math.max(until, start + 0.001), format)}`;
    const text = escaped(label + lines.map(joinWords).join("\n"));
    if (format === "srt") return `${index + 1}\n${times}\n${text}\n\n`;
    return `${times}\n${speaker ? `<v ${escaped(speaker.name)}>` : ""}${text}\n\n`;
  });
  return (format === "vtt" ? "WEBVTT\n\n" : "") + blocks.join("");
}
