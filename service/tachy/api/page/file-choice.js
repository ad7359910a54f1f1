// Files that are chosen, or dropped anywhere on the page.

import { $ } from "./dom.js";
import { enqueue } from "./file-queue.js";
import { report } from "./problems.js";

const take = (files) => enqueue([...files].map((audio) => ({ title: audio.name, audio })));
const carriesFiles = ({ dataTransfer }) => dataTransfer.types.includes("Files");
const showDragging = (on) => document.body.classList.toggle("dragging", on);

$("choose").onclick = $("drop").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  take(target.files);
  target.value = "";
};
document.ondragover = (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  showDragging(true);
};
document.ondragleave = ({ relatedTarget }) => relatedTarget || showDragging(false);
document.ondrop = (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  showDragging(false);
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  const folders = items.filter((item) => item.webkitGetAsEntry()?.isDirectory);
  take(items.filter((item) => !folders.includes(item)).map((item) => item.getAsFile()));
  folders.forEach((item) => report(`${item.getAsFile().name} is a folder. Open it, and drop its files.`));
};
