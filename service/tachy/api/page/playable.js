// Finds out whether this browser can play a transcript's audio, and for how long.

import { changed } from "./changes.js";
import { findFrames } from "./frames.js";
import { indexedMp4 } from "./mp4.js";

export async function attachAudio(transcript, audio) {
  Object.assign(transcript, { audio, playable: null });
  changed();
  // In MP3 and bare AAC a browser seeks by the bit rate, and lands seconds off. In MP4 it is exact.
  const frames = await findFrames(audio).catch(() => null);
  const found = (frames && (await opened(indexedMp4(audio, frames)))) || (await opened(audio));
  transcript.playable = found?.url ?? false;
  if (Number.isFinite(found?.duration)) transcript.duration ??= found.duration;
  changed();
}

async function opened(blob) {
  const url = URL.createObjectURL(blob);
  const probe = Object.assign(new Audio(), { preload: "metadata", src: url });
  await new Promise((resolve) => (probe.onloadedmetadata = probe.onerror = resolve));
  const { error, duration } = probe;
  // A video opens for its picture alone, if its sound is in a format that the browser lacks.
  const mute = !error && probe.captureStream?.().getAudioTracks().length === 0;
  probe.removeAttribute("src");
  probe.load();
  if (!error && !mute) return { url, duration };
  URL.revokeObjectURL(url);
  return null;
}
