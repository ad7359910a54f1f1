// The header of one frame of MP3 or of bare AAC. Each reader returns null where there is none.
// `size` is the whole frame's, of which a container leaves out `skipped` bytes; `codec` is MP4's number for it.

const MP3_KILOBITS = {
  mpeg1: [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
  later: [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
};
const MP3_RATES = [44100, 48000, 32000];
const MP3_RATE_DIVISORS = [4, null, 2, 1]; // By the header's version: 2.5, reserved, 2, 1.
const MP3_DECODER_DELAY = 529;
const AAC_RATES = [96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350];

export const textAt = (bytes, at, length) => String.fromCharCode(...bytes.subarray(at, at + length));

// Only Layer III with a stated bit rate.
export function mp3Header(bytes, at) {
  if (bytes[at] !== 0xff || (bytes[at + 1] & 0xe6) !== 0xe2) return null;
  const version = (bytes[at + 1] >> 3) & 3;
  const mpeg1 = version === 3;
  const kilobits = MP3_KILOBITS[mpeg1 ? "mpeg1" : "later"][bytes[at + 2] >> 4];
  const rate = MP3_RATES[(bytes[at + 2] >> 2) & 3] / MP3_RATE_DIVISORS[version];
  if (!kilobits || !Number.isFinite(rate)) return null;
  const samples = mpeg1 ? 1152 : 576;
  const channels = bytes[at + 3] >> 6 === 3 ? 1 : 2;
  const size = Math.floor((samples * kilobits * 125) / rate) + ((bytes[at + 2] >> 1) & 1);
  return { codec: mpeg1 ? 0x6b : 0x69, setup: [], rate, samples, channels, size, skipped: 0 };
}

// An encoder's notes may fill an MP3's first frame. Returns the samples that they say to leave out, or null.
export function mp3Delay(bytes, at, { channels, samples }) {
  const notes = at + 4 + (samples === 1152 ? [17, 32] : [9, 17])[channels - 1];
  if (!["Xing", "Info"].includes(textAt(bytes, notes, 4)))
    return textAt(bytes, at + 36, 4) === "VBRI" ? 0 : null;
  if (!/^(LAME|Lav[fc])/.test(textAt(bytes, notes + 120, 4))) return 0;
  return (bytes[notes + 141] << 4) + (bytes[notes + 142] >> 4) + MP3_DECODER_DELAY;
}

// Only ADTS with one block in a frame, and mono or stereo.
export function aacHeader(bytes, at) {
  if (bytes[at] !== 0xff || (bytes[at + 1] & 0xf6) !== 0xf0) return null;
  const [profile, rateIndex] = [(bytes[at + 2] >> 6) + 1, (bytes[at + 2] >> 2) & 15];
  const channels = ((bytes[at + 2] & 1) << 2) | (bytes[at + 3] >> 6);
  const size = ((bytes[at + 3] & 3) << 11) | (bytes[at + 4] << 3) | (bytes[at + 5] >> 5);
  const [rate, skipped] = [AAC_RATES[rateIndex], bytes[at + 1] & 1 ? 7 : 9];
  if (!rate || ![1, 2].includes(channels) || size <= skipped || bytes[at + 6] & 3) return null;
  const setup = [(profile << 3) | (rateIndex >> 1), ((rateIndex & 1) << 7) | (channels << 3)];
  return { codec: 0x40, setup, rate, samples: 1024, channels, size, skipped };
}
