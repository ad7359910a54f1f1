// The microphone's way through the server, on Deepgram's socket.

import { Refused, Unreachable, askJson, hasKey } from "./requests.js";

const REFUSED =
  "The server refused the stream. It may be full, the phrases may be too long, or a proxy may not pass WebSockets.";

// The socket's names for the page's options.
function parameters([name, value]) {
  if (name === "keywords[]") return [["keyterm", value]];
  if (name === "numbers") return [["numerals", "true"]];
  if (name === "speakers")
    return [
      ["diarize", "true"],
      [name, value],
    ];
  return [[name, value]];
}

// A socket cannot send a header, and proxies log what it sends instead. So it gets a short-lived token.
async function subprotocols() {
  return hasKey() ? ["bearer", (await askJson("v1/auth/grant", {})).access_token] : [];
}

// Resolves to the server's warnings, once the microphone has ended and the last words have come.
export async function transcribeLive(microphone, options, { signal, onWords }) {
  const url = new URL("v1/listen", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  url.search = new URLSearchParams([
    ["encoding", "linear16"],
    ["sample_rate", microphone.rate],
    ["interim_results", "true"],
    ["punctuate", "true"],
    ...options.flatMap(parameters),
  ]);
  const offered = await subprotocols();
  signal.throwIfAborted();
  const socket = new WebSocket(url, offered);
  const send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
  let failure = new Refused(REFUSED);
  let warnings = [];
  socket.onopen = () => {
    failure = new Unreachable();
    microphone.listen(send);
    microphone.ended.then(() => send(JSON.stringify({ type: "CloseStream" })));
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "Error") failure = new Refused(message.description);
    if (message.type === "Metadata") warnings = (message.warnings ?? []).map((warning) => warning.message);
    if (message.type !== "Results") return;
    const { words } = message.channel.alternatives[0];
    onWords(
      words.map(({ punctuated_word: word, start, end, speaker }) => ({ word, start, end, speaker })),
      message.is_final,
    );
  };
  return new Promise((resolve, reject) => {
    socket.onclose = ({ code }) => (code === 1000 ? resolve(warnings) : reject(failure));
    signal.addEventListener("abort", () => {
      socket.close();
      reject(signal.reason); // A busy server is slow to answer the close, too.
    });
  });
}
