// An MP4 file around MP3 or bare AAC: a table of the frames, and then the file itself, unchanged.

const UNIT_MATRIX = [0x10000, 0, 0, 0, 0x10000, 0, 0, 0, 0x40000000];

function u32(values) {
  const view = new DataView(new ArrayBuffer(4 * values.length));
  values.forEach((value, index) => view.setUint32(4 * index, value));
  return view;
}

function box(type, ...parts) {
  const content = new Blob(parts.map((part) => (Array.isArray(part) ? u32(part) : part)));
  return new Blob([u32([8 + content.size]), type, content]);
}

const descriptor = (tag, ...bytes) => [tag, bytes.length, ...bytes];

function description({ codec, setup, rate, channels }) {
  const decoder = descriptor(
    4,
    codec,
    0x15,
    ...Array(11).fill(0),
    ...(setup.length ? descriptor(5, ...setup) : []),
  );
  const stream = descriptor(3, 0, 1, 0, ...decoder, ...descriptor(6, 2));
  const entry = box(
    "mp4a",
    [0, 1, 0, 0, channels * 0x10000 + 16, 0, rate * 0x10000],
    box("esds", [0], new Uint8Array(stream)),
  );
  return box("stsd", [0, 1], entry);
}

// `start` is where the file begins in the MP4. Each frame is a chunk, so tags between frames do no harm.
function movie(frames, start) {
  const { rate, samples, offsets, sizes, delay } = frames;
  const [count, length] = [sizes.length, sizes.length * samples];
  const tables = box(
    "stbl",
    description(frames),
    box("stts", [0, 1, count, samples]),
    box("stsc", [0, 1, 1, 1, 1]),
    box("stsz", [0, 0, count], sizes),
    box(
      "stco",
      [0, count],
      offsets.map((offset) => start + offset),
    ),
  );
  const media = box(
    "mdia",
    box("mdhd", [0, 0, 0, rate, length, 0x55c40000]),
    box("hdlr", [0, 0], "soun", [0, 0, 0], "\0"),
    box("minf", box("smhd", [0, 0]), box("dinf", box("dref", [0, 1], box("url ", [1]))), tables),
  );
  const track = box(
    "trak",
    box("tkhd", [3, 0, 0, 1, 0, length - delay, 0, 0, 0, 0x1000000], UNIT_MATRIX, [0, 0]),
    box("edts", box("elst", [0, 1, length - delay, delay, 0x10000])),
    media,
  );
  const header = box(
    "mvhd",
    [0, 0, 0, rate, length - delay, 0x10000, 0x1000000, 0, 0],
    UNIT_MATRIX,
    [0, 0, 0, 0, 0, 0, 2],
  );
  return box("moov", header, track);
}

export function indexedMp4(file, frames) {
  const kind = box("ftyp", "isom", [0], "isommp41");
  const start = kind.size + movie(frames, 0).size + 8;
  return new Blob([kind, movie(frames, start), box("mdat", file)], { type: "audio/mp4" });
}
