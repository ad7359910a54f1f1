// The controls for the next transcription. Each is shown only if the model can honour it.

import { onChange } from "./changes.js";
import { connection } from "./connection.js";
import { $, element } from "./dom.js";
import { languageName } from "./wording.js";

let described = "null";

// A list of fields and values, by the names that the route for files has for them.
export function chosenOptions() {
  const offered = (id) => !$(id).parentElement.hidden;
  const choices = [
    ["speakers", $("speakers").value],
    ["language", $("language").value],
    ["numbers", $("numbers").checked && "digits"],
    ["redact", $("redact").checked && "numbers"],
  ];
  const phrases = $("phrases")
    .value.split(",")
    .map((phrase) => ["keywords[]", phrase.trim()]);
  return [...choices.filter(([id]) => offered(id)), ...phrases].filter(([, value]) => value);
}

function render() {
  const { model } = connection;
  if (JSON.stringify(model) === described) return;
  described = JSON.stringify(model);
  const { speakers, languages = [], numbers, redact } = model;
  for (const [id, has] of Object.entries({ speakers, language: languages.length > 1, numbers, redact })) {
    $(id).parentElement.hidden = !has;
  }
  const chosen = $("language").value;
  const named = languages.map((value) => element("option", { value }, languageName(value)));
  $("language").replaceChildren(
    $("language").options[0],
    ...named.sort((a, b) => a.text.localeCompare(b.text)),
  );
  $("language").value = languages.includes(chosen) ? chosen : "";
}

$("options").open = matchMedia("(width > 50rem)").matches;
onChange(render);
