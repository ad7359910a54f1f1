// The bar that says what is wrong: with the server, for as long as that lasts, and with what was last tried.

import { changed, onChange } from "./changes.js";
import { connection } from "./connection.js";
import { $, setShown, setText } from "./dom.js";

const DOWN =
  "The server cannot be reached. Check that it is running. The page keeps trying, and your transcripts stay here.";
const STARTING = "The server is loading its model. Files that you add will wait for it.";
const LABELS = {
  connecting: "Connecting…",
  starting: "Starting…",
  down: "Not connected",
  locked: "Needs a key",
  wrongKey: "Needs a key",
};

let problems = [];

export function report(message) {
  problems.push(message);
  changed();
}

export function clearProblems() {
  problems = [];
  changed();
}

function render() {
  const { state, model, reason } = connection;
  const outage = { down: reason || DOWN, starting: STARTING }[state] ?? "";
  setText($("server"), LABELS[state] ?? model.id);
  setText($("outage"), outage);
  setText($("problem"), problems.join("\n"));
  setShown($("dismiss"), problems.length > 0);
  $("problems").hidden = !outage && !problems.length;
  $("problems").classList.toggle("calm", state === "starting" && !problems.length);
}

$("dismiss").onclick = clearProblems;
onChange(render);
