// Where each frame of an MP3 or bare AAC file lies. The file is read in pieces, and nothing is decoded.

import { aacHeader, mp3Delay, mp3Header, textAt } from "./frame-headers.js";

const PIECE_BYTES = 2 ** 21;
const LONGEST_FRAME = 2 ** 13;

const pieceOf = async (blob, start) =>
  new Uint8Array(await blob.slice(start, start + PIECE_BYTES).arrayBuffer());

// Resolves to null for any other kind of file, and for one whose sample rate changes.
export async function findFrames(blob) {
  let position = 0;
  let bytes = await pieceOf(blob, position);
  while (textAt(bytes, 0, 3) === "ID3") {
    position += 10 + bytes.subarray(6, 10).reduce((size, byte) => size * 128 + byte, 0);
    bytes = await pieceOf(blob, position);
  }
  let at = bytes.findIndex((byte) => byte !== 0);
  const headerAt = mp3Header(bytes, at) ? mp3Header : aacHeader;
  const first = headerAt(bytes, at);
  if (!first || !headerAt(bytes, at + first.size)) return null;
  const delay = headerAt === mp3Header ? mp3Delay(bytes, at, first) : null;
  if (delay !== null) at += first.size;
  const frames = { ...first, offsets: [], sizes: [], delay: delay ?? 0 };
  let inStep = true;
  while (true) {
    const isLast = position + bytes.length >= blob.size;
    while (at < bytes.length - (isLast ? 0 : 2 * LONGEST_FRAME)) {
      const frame = headerAt(bytes, at);
      // After a tag or damage, two headers in a row show where the frames go on.
      inStep =
        frame &&
        at + frame.size <= bytes.length &&
        (inStep || headerAt(bytes, at + frame.size)?.rate === frame.rate);
      if (inStep && frame.rate !== first.rate) return null;
      if (inStep) {
        frames.offsets.push(position + at + frame.skipped);
        frames.sizes.push(frame.size - frame.skipped);
      }
      at += inStep ? frame.size : 1;
    }
    if (isLast) return frames;
    [position, at] = [position + at, 0];
    bytes = await pieceOf(blob, position);
  }
}
