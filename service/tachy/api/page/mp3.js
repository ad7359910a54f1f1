// Where each frame of an MP3 file lies. The file is read in pieces, and nothing is decoded.

const PIECE_BYTES = 2 ** 21;
const LONGEST_FRAME = 1441;
const KILOBITS = {
  mpeg1: [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
  later: [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
};
const RATES = [44100, 48000, 32000];
const RATE_DIVISORS = [4, null, 2, 1]; // By the header's version: 2.5, reserved, 2, 1.
const DECODER_DELAY = 529;

const textAt = (bytes, at, length) => String.fromCharCode(...bytes.subarray(at, at + length));
const read = async (blob, start, length) => new Uint8Array(await blob.slice(start, start + length).arrayBuffer());

// Resolves to null for any other kind of file.
export async function mp3Frames(blob) {
  let position = 0;
  let bytes = await read(blob, position, PIECE_BYTES);
  while (textAt(bytes, 0, 3) === "ID3") {
    position += 10 + bytes.subarray(6, 10).reduce((size, byte) => size * 128 + byte, 0);
    bytes = await read(blob, position, PIECE_BYTES);
  }
  let at = bytes.findIndex((byte) => byte !== 0);
  const first = headerAt(bytes, at);
  if (!first || !headerAt(bytes, at + first.size)) return null;
  const frames = { ...first, offsets: [], sizes: [], delay: 0 };
  // An encoder's notes fill the first frame, which decoders skip, with the silence that the notes declare.
  const notes = at + 4 + first.sideBytes;
  if (["Xing", "Info"].includes(textAt(bytes, notes, 4)) || textAt(bytes, at + 36, 4) === "VBRI") {
    if (/^(LAME|Lav[fc])/.test(textAt(bytes, notes + 120, 4))) {
      frames.delay = (bytes[notes + 141] << 4) + (bytes[notes + 142] >> 4) + DECODER_DELAY;
    }
    at += first.size;
  }
  for (let inStep = true; ; ) {
    const isLast = position + bytes.length >= blob.size;
    const end = isLast ? bytes.length : bytes.length - 2 * LONGEST_FRAME;
    while (at < end) {
      const frame = headerAt(bytes, at);
      // After a tag or damage, two headers in a row show where the frames go on.
      inStep = frame && at + frame.size <= bytes.length && (inStep || headerAt(bytes, at + frame.size)?.rate === frame.rate);
      if (inStep && frame.rate !== first.rate) return null;
      if (inStep) {
        frames.offsets.push(position + at);
        frames.sizes.push(frame.size);
      }
      at += inStep ? frame.size : 1;
    }
    if (isLast) return frames;
    [position, at] = [position + at, 0];
    bytes = await read(blob, position, PIECE_BYTES);
  }
}

// Only Layer III with a stated bit rate.
function headerAt(bytes, at) {
  if (bytes[at] !== 0xff || (bytes[at + 1] & 0xe6) !== 0xe2) return null;
  const version = (bytes[at + 1] >> 3) & 3;
  const mpeg1 = version === 3;
  const kilobits = (mpeg1 ? KILOBITS.mpeg1 : KILOBITS.later)[bytes[at + 2] >> 4];
  const rate = RATES[(bytes[at + 2] >> 2) & 3] / RATE_DIVISORS[version];
  if (!kilobits || !Number.isFinite(rate)) return null;
  const samples = mpeg1 ? 1152 : 576;
  const channels = bytes[at + 3] >> 6 === 3 ? 1 : 2;
  const size = Math.floor((samples * kilobits * 125) / rate) + ((bytes[at + 2] >> 1) & 1);
  return { mpeg1, rate, samples, channels, size, sideBytes: [9, 17, 32][channels - 1 + mpeg1] };
}
