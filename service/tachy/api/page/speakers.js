// Speakers' colours and labels, and giving one a name.

import { changed, onChange } from "./changes.js";
import { $, element } from "./dom.js";
import { library } from "./library.js";

const HUES = [185, 45, 275, 130, 345, 235, 85, 310];

let castShown = "";

export function paint(target, speaker) {
  target.style.setProperty("--hue", HUES[speaker.number % HUES.length]);
  return target;
}

export function nameButton(speaker, properties) {
  const onclick = () => askForName(library.shown, speaker);
  const button = element("button", {
    type: "button",
    className: "speaker",
    title: "Rename",
    onclick,
    ...properties,
  });
  button.append(element("bdi", {}, speaker.name));
  return paint(button, speaker);
}

function askForName(transcript, { name, number }) {
  const place = [...$("cast").children].indexOf(document.activeElement);
  Object.assign($("name"), { value: name, placeholder: `Speaker ${number + 1}` });
  $("rename").onsubmit = (event) => {
    event.preventDefault();
    $("rename").close();
    transcript.rename(
      name,
      $("name")
        .value.replace(/[\s\p{Cc}]+/gu, " ")
        .trim(),
    );
    changed();
    // The button that had the focus is made anew.
    queueMicrotask(() => ($("cast").children[place] ?? $("sheet")).focus({ preventScroll: true }));
  };
  $("rename").showModal();
  $("name").select();
}

function render() {
  const speakers = [...new Set(library.shown?.cast().values())];
  if (JSON.stringify(speakers) === castShown) return;
  castShown = JSON.stringify(speakers);
  $("cast").replaceChildren(
    ...speakers.map((speaker) => nameButton(speaker, { ariaLabel: `Rename ${speaker.name}` })),
  );
}

$("keep-name").onclick = () => $("rename").close();
onChange(render);
