// The list of this visit's transcripts.

import { onChange } from "./changes.js";
import { $, element, setText } from "./dom.js";
import { library, show } from "./library.js";
import { clock, stateOf } from "./wording.js";

const rows = new Map();
let marked = null;

function addRow(transcript) {
  const title = element("span", { className: "title", dir: "auto" }, transcript.title);
  const button = element("button", { type: "button", title: transcript.title }, title, element("small"));
  button.onclick = () => show(transcript);
  $("list").append(element("li", {}, button));
  rows.set(transcript, button);
  return button;
}

function render() {
  const { transcripts, shown } = library;
  $("library").hidden = !transcripts.length;
  $("library").classList.toggle("single", transcripts.length === 1 && Boolean(shown));
  for (const [transcript, button] of rows) {
    if (transcripts.includes(transcript)) continue;
    button.parentElement.remove();
    rows.delete(transcript);
  }
  for (const transcript of transcripts) {
    const button = rows.get(transcript) ?? addRow(transcript);
    const length =
      transcript.state === "done" && transcript.duration ? `${clock(transcript.duration)} · ` : "";
    setText(button.lastChild, length + stateOf(transcript));
    button.ariaCurrent = transcript === shown;
    button.dataset.state = transcript.underWay ? "busy" : transcript.state;
  }
  if (shown !== marked) rows.get(shown)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  marked = shown;
}

onChange(render);
