// The transcripts of this visit, oldest first, and which of them is on the screen.

import { changed } from "./changes.js";

export const library = { transcripts: [], shown: null };

export function add(transcript) {
  library.transcripts.push(transcript);
  library.shown ??= transcript;
  changed();
  return transcript;
}

export function show(transcript) {
  library.shown = library.transcripts.includes(transcript) ? transcript : null;
  changed();
}

export function remove(transcript) {
  const { transcripts } = library;
  const place = transcripts.indexOf(transcript);
  transcripts.splice(place, 1);
  transcript.work.abort();
  if (transcript.playable) URL.revokeObjectURL(transcript.playable);
  show(library.shown === transcript ? (transcripts[place] ?? transcripts.at(-1)) : library.shown);
}
