// How far the transcript on the screen has come, and the way out of it.

import { changed, onChange } from "./changes.js";
import { connection } from "./connection.js";
import { microphoneLevel } from "./dictation.js";
import { $, setShown, setText } from "./dom.js";
import { library } from "./library.js";
import { clock } from "./wording.js";

const TICK_MS = 150;

let ticking = null;

// What is going on, and the bar's value, if there is one yet.
function progressOf({ state, uploaded, heardUntil, duration }) {
  const heard = heardUntil ? `heard ${clock(heardUntil)}${duration ? ` of ${clock(duration)}` : ""}` : "";
  const fraction = heardUntil && duration ? heardUntil / duration : null;
  switch (state) {
    case "waiting":
      return [connection.state === "ready" ? "Waiting for its turn" : "Waiting for the server", null];
    case "uploading":
      return [`Uploading: ${Math.floor(100 * uploaded)}%`, uploaded];
    case "hearing":
      return [
        heard ? `Transcribing: ${heard}` : `Transcribing${duration ? ` ${clock(duration)} of audio` : ""}`,
        fraction,
      ];
    case "listening":
      return ["Listening", microphoneLevel()];
    default:
      return ["Finishing", fraction];
  }
}

function render() {
  const transcript = library.shown;
  clearTimeout(ticking);
  setShown($("activity"), Boolean(transcript?.underWay));
  if (!transcript?.underWay) return;
  const [doing, value] = progressOf(transcript);
  setText($("doing"), doing);
  setText($("elapsed"), clock((Date.now() - transcript.since) / 1000));
  if (value === null) $("progress").removeAttribute("value");
  else $("progress").value = value;
  $("cancel").hidden = transcript.state === "listening";
  setText($("cancel"), transcript.state === "finishing" ? "Stop waiting" : "Cancel");
  ticking = setTimeout(render, TICK_MS);
}

$("cancel").onclick = () => {
  library.shown.work.abort();
  changed();
};
onChange(render);
