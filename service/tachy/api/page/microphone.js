// The microphone, as blocks of PCM while it runs and as a WAV file afterwards.

const REASONS = {
  NotFoundError: "No microphone was found. Connect one, and press Speak again.",
  NotAllowedError:
    "The browser keeps the microphone from this page. Allow it in the site's settings, and press Speak again.",
  NotReadableError:
    "The microphone would not start. Close any other program that uses it, and press Speak again.",
};

async function openDevice() {
  if (!navigator.mediaDevices)
    throw new Error("Browsers give the microphone only to pages on localhost or HTTPS.");
  try {
    return await navigator.mediaDevices.getUserMedia({
      audio: { echoCancellation: false, noiseSuppression: false },
    });
  } catch (error) {
    const devices = await navigator.mediaDevices.enumerateDevices();
    const name = devices.some(({ kind }) => kind === "audioinput") ? error.name : "NotFoundError";
    throw new Error(REASONS[name] ?? `The microphone could not be opened: ${error.message}`);
  }
}

export async function openMicrophone() {
  const media = await openDevice();
  const [track] = media.getTracks();
  const context = new AudioContext();
  function release() {
    track.stop();
    context.close();
  }
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url)).catch(() => {
    release();
    throw new Error("The page could not load its recorder from the server. Press Speak again.");
  });
  const capture = new AudioWorkletNode(context, "capture", {
    numberOfOutputs: 0,
    channelCount: 1,
    channelCountMode: "explicit",
  });
  context.createMediaStreamSource(media).connect(capture);
  const stop = () => capture.port.postMessage("stop");
  track.onended = stop; // It was unplugged.
  const blocks = [];
  let onBlock = () => {};
  const ended = new Promise((resolve) => {
    capture.port.onmessage = ({ data: { samples, last } }) => {
      if (samples.length) {
        blocks.push(samples);
        onBlock(samples);
      }
      if (last) resolve();
    };
  }).then(() => {
    release();
    return wavFile(blocks, context.sampleRate);
  });
  return {
    rate: context.sampleRate,
    ended,
    stop,
    // The loudness of the last moment, from 0 at -60 dBFS to 1 at full scale.
    level() {
      const peak = (blocks.at(-1) ?? []).reduce((most, sample) => Math.max(most, Math.abs(sample)), 1);
      return Math.max(0, 1 + Math.log10(peak / 32767) / 3);
    },
    // Replays what came before the listener, so that the first word is not lost while the socket opens.
    listen(listener) {
      blocks.forEach((block) => listener(block));
      onBlock = listener;
    },
  };
}

function wavFile(blocks, rate) {
  const bytes = blocks.reduce((sum, block) => sum + block.byteLength, 0);
  const u32 = (...values) => new Uint32Array(values);
  const u16 = (...values) => new Uint16Array(values);
  const header = ["RIFF", u32(36 + bytes), "WAVEfmt ", u32(16), u16(1, 1), u32(rate, rate * 2), u16(2, 16)];
  return new Blob([...header, "data", u32(bytes), ...blocks], { type: "audio/wav" });
}
