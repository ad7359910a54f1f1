// The field for the API key, which appears once the server asks for one. The key is kept only in memory.

import { onChange } from "./changes.js";
import { checkConnection, connection } from "./connection.js";
import { $, setText } from "./dom.js";
import { setKey } from "./requests.js";

const TYPING_PAUSE_MS = 400;
const VERDICTS = {
  locked: "This server needs its API key.",
  wrongKey: "That key is wrong.",
  ready: "The key is right.",
};

let typing = null;

const needsKey = () => connection.state === "locked" || connection.state === "wrongKey";

export function askForKeyIfNeeded() {
  if (!needsKey()) return;
  $("key-field").hidden = false;
  $("options").open = true;
  $("key").focus();
}

function render() {
  if ($("key-field").hidden) askForKeyIfNeeded();
  setText($("key-verdict"), VERDICTS[connection.state] ?? "");
  $("key-verdict").classList.toggle("wrong", needsKey());
  $("key").ariaInvalid = connection.state === "wrongKey";
}

function tryKey(afterMs) {
  setKey($("key").value.trim());
  clearTimeout(typing);
  typing = setTimeout(checkConnection, afterMs);
}

$("key").oninput = () => tryKey(TYPING_PAUSE_MS);
$("key-field").onsubmit = (event) => {
  event.preventDefault();
  tryKey(0);
};
onChange(render);
