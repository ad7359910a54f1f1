// The server's routes, as the page uses them. Addresses are relative, so it works under a proxy's prefix.

async function call(path, key, options = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = response.status === 401 ? "This server needs its API key." : body?.error?.message;
  throw Object.assign(new Error(message ?? `The server answered ${response.status}.`), { status: response.status });
}

export async function modelName(key) {
  return (await (await call("v1/models", key)).json()).data[0].id;
}

export async function subtitles(words, format, key) {
  const options = { method: "POST", body: JSON.stringify({ format, words }) };
  return (await call("subtitles", key, options)).blob();
}

// Resolves to the server's warnings, after giving the words to `onWords` as they come.
export async function transcribeFile(file, { key, phrases, signal, onWords }) {
  const body = new FormData();
  body.append("stream", "true");
  body.append("timestamp_granularities[]", "word");
  phrases.forEach((phrase) => body.append("keywords[]", phrase));
  body.append("file", file);
  const response = await call("v1/audio/transcriptions", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (pending + read.value).split("\n\n");
    pending = events.pop();
    for (const line of events.filter((event) => event.startsWith("data: {"))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      if (event.type === "transcript.text.done") return event.warnings ?? [];
      onWords(event.words);
    }
  }
  throw new Error("The connection ended before the transcript did.");
}

// Resolves to the server's warnings, once `stopped` has resolved and the last words have come.
export function transcribeLive(microphone, { key, phrases, stopped, onWords, onInterim }) {
  const url = new URL("v1/listen", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  url.search = new URLSearchParams([
    ["encoding", "linear16"], ["sample_rate", microphone.rate], ["interim_results", "true"],
    ["punctuate", "true"], ...phrases.map((phrase) => ["keyterm", phrase]),
  ]);
  // A subprotocol may hold only some characters; the server undoes the escapes.
  const escaped = key.replace(/[^\w.-]/g, (char) => `%${char.charCodeAt(0).toString(16).padStart(2, "0")}`);
  const socket = new WebSocket(url, key ? ["token", escaped] : []);
  const send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
  let failure = "The server refused the stream. It may be full, or the phrases may be too long.";
  let warnings = [];
  socket.onopen = () => {
    failure = "The connection to the server was lost.";
    microphone.listen(send);
    stopped.then(() => send(JSON.stringify({ type: "CloseStream" })));
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "Error") failure = message.description;
    if (message.type === "Metadata") warnings = (message.warnings ?? []).map((warning) => warning.message);
    if (message.type !== "Results") return;
    const [{ transcript, words }] = message.channel.alternatives;
    onInterim(message.is_final ? "" : transcript);
    if (message.is_final) onWords(words.map(({ punctuated_word, start, end }) => ({ word: punctuated_word, start, end })));
  };
  return new Promise((resolve, reject) => {
    socket.onclose = ({ code }) => (code === 1000 ? resolve(warnings) : reject(new Error(failure)));
  });
}
