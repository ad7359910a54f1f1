// The microphone, as blocks of PCM while it runs and as a WAV file afterwards.

export async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers give the microphone only to pages on localhost or HTTPS.");
  }
  const media = await navigator.mediaDevices.getUserMedia({
    audio: { echoCancellation: false, noiseSuppression: false },
  }).catch((error) => {
    throw new Error(`The microphone could not be opened: ${error.message}. Allow it for this page.`);
  });
  const context = new AudioContext();
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
  const capture = new AudioWorkletNode(context, "capture", {
    numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit",
  });
  const source = context.createMediaStreamSource(media);
  source.connect(capture);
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
    media.getTracks().forEach((track) => track.stop());
    context.close();
    return wavFile(blocks, context.sampleRate);
  });
  return {
    rate: context.sampleRate,
    // Replays what came before the listener, so that the first word is not lost while the socket opens.
    listen(listener) {
      blocks.forEach((block) => listener(block));
      onBlock = listener;
    },
    stop() {
      capture.port.postMessage("stop");
      return ended;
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
