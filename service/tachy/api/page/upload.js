// A file's way through the server. `fetch` cannot say how much of a body it has sent.

import { Refused, Unreachable, authorization, failureOf } from "./requests.js";

// Resolves to the stream's last event, after giving the words to `onWords` as they come.
export function transcribeFile(audio, options, { signal, onUpload, onWords }) {
  const form = new FormData();
  for (const field of [["stream", "true"], ["timestamp_granularities[]", "word"], ...options])
    form.append(...field);
  form.append("file", audio, "recording");
  const request = new XMLHttpRequest();
  request.open("POST", "v1/audio/transcriptions");
  Object.entries(authorization()).forEach((header) => request.setRequestHeader(...header));

  return new Promise((resolve, reject) => {
    let read = 0;
    function readEvents() {
      if (request.status !== 200) return;
      const events = request.responseText.slice(read).split("\n\n").slice(0, -1);
      for (const text of events) {
        read += text.length + 2;
        const event = text.startsWith("data: {") ? JSON.parse(text.slice("data: ".length)) : {};
        if (event.error) reject(new Refused(event.error.message));
        if (event.type === "transcript.text.delta") onWords(event.words);
        if (event.type === "transcript.text.done") resolve(event);
      }
    }
    request.upload.onprogress = ({ loaded, total }) => onUpload(loaded / total);
    request.onprogress = readEvents;
    request.onloadend = () => {
      readEvents();
      const { status, responseText } = request;
      reject(
        signal.reason ?? (status && status !== 200 ? failureOf(status, responseText) : new Unreachable()),
      );
    };
    signal.addEventListener("abort", () => request.abort());
    request.send(form);
  });
}
