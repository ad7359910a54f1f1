import { modelName, subtitles, transcribeFile, transcribeLive } from "./client.js";
import { openMicrophone } from "./microphone.js";

// A transducer emits a word a little after it begins.
const LEAD_SECONDS = 0.15;

const $ = (id) => document.getElementById(id);
const downloads = document.querySelectorAll("[data-format]");
const player = $("player");
let words = [];
let fileStem = "";
let upload = null;
let stopRecording = null;

const key = () => $("key").value.trim();
const phrases = () => $("phrases").value.split(",").map((phrase) => phrase.trim()).filter(Boolean);

function showProblem(message) {
  $("problem").textContent = message;
  $("problem").hidden = !message;
}

function fail(error) {
  showProblem(error.message);
  if (error.status === 401) {
    $("key-field").hidden = false;
    $("key").focus();
  }
}

function begin(name, status) {
  upload?.abort();
  words = [];
  fileStem = name.replace(/\.[^.]+$/, "");
  showProblem("");
  setAudio(null);
  $("words").replaceChildren();
  $("status").textContent = status;
  $("result").hidden = false;
  downloads.forEach((button) => (button.disabled = true));
}

function end(name, complete) {
  const count = words.length === 1 ? "1 word" : `${words.length} words`;
  const hint = words.length ? ". Click one to hear it." : "";
  $("status").textContent = complete ? `${name}: ${count}${hint}` : `${name}: stopped after ${count}`;
  $("interim").textContent = "";
  $("result").hidden = !complete && !words.length;
  downloads.forEach((button) => (button.disabled = !words.length));
}

function setAudio(blob) {
  URL.revokeObjectURL(player.src);
  if (blob) player.src = URL.createObjectURL(blob);
  else player.removeAttribute("src");
  player.load();
  player.hidden = !blob;
  $("transcript").classList.toggle("playable", Boolean(blob));
}

function addWords(more) {
  const view = $("transcript");
  const following = view.scrollTop + view.clientHeight >= view.scrollHeight - 40;
  for (const word of more) {
    const span = Object.assign(document.createElement("span"), { className: "word", textContent: word.word });
    span.dataset.start = word.start;
    $("words").append(span, " ");
    words.push(word);
  }
  if (following) view.scrollTop = view.scrollHeight;
}

async function openFile(file) {
  if (!file || $("choose").disabled) return;
  begin(file.name, `Transcribing ${file.name}…`);
  setAudio(file);
  upload = new AbortController();
  const { signal } = upload;
  try {
    showProblem((await transcribeFile(file, { key: key(), phrases: phrases(), signal, onWords: addWords })).join("\n"));
    end(file.name, true);
  } catch (error) {
    if (signal.aborted) return;
    fail(error);
    end(file.name, false);
  }
}

function showRecording(on) {
  $("record").textContent = on ? "Stop" : "Speak";
  $("record").classList.toggle("recording", on);
}

async function record() {
  $("record").disabled = $("choose").disabled = true;
  let microphone = null;
  let complete = false;
  try {
    // A browser hides why a socket was refused, so a wrong key is found here.
    await modelName(key());
    microphone = await openMicrophone();
    begin("recording", "Listening…");
    const stopped = new Promise((resolve) => (stopRecording = resolve)).then(() => {
      $("record").disabled = true;
      return microphone.stop();
    });
    showRecording(true);
    $("record").disabled = false;
    const onInterim = (text) => ($("interim").textContent = text);
    const options = { key: key(), phrases: phrases(), stopped, onWords: addWords, onInterim };
    showProblem((await transcribeLive(microphone, options)).join("\n"));
    complete = true;
  } catch (error) {
    fail(error);
  }
  stopRecording = null;
  if (microphone) {
    setAudio(await microphone.stop());
    end("Recording", complete);
  }
  showRecording(false);
  $("record").disabled = $("choose").disabled = false;
}

async function download(format) {
  const blob = format === "txt"
    ? new Blob([words.map(({ word }) => word).join(" "), "\n"], { type: "text/plain" })
    : await subtitles(words, format, key());
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob), download: `${fileStem}.${format}`,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function markPlayingWord() {
  const now = player.currentTime + LEAD_SECONDS + 0.01;
  const index = words.findLastIndex(({ start }) => start <= now);
  document.querySelector(".playing")?.classList.remove("playing");
  if (!player.ended) $("words").children[index]?.classList.add("playing");
  if (!player.paused) requestAnimationFrame(markPlayingWord);
}

async function showServer() {
  try {
    const health = await (await fetch("health")).json();
    if (health.status !== "ready") throw new Error(`The server is ${health.status}…`);
    $("server").textContent = await modelName(key());
    showProblem("");
  } catch (error) {
    $("server").textContent = error.message;
    if (error.status === 401) $("key-field").hidden = false;
    else setTimeout(showServer, 2000);
  }
}

$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  openFile(target.files[0]);
  target.value = "";
};
$("record").onclick = () => (stopRecording ? stopRecording() : record());
$("key").onchange = showServer;
$("words").onclick = ({ target }) => {
  if (!target.dataset.start || player.hidden) return;
  player.currentTime = Math.max(0, target.dataset.start - LEAD_SECONDS);
  player.play().catch((error) => {
    if (error.name === "NotSupportedError") showProblem("This browser cannot play the file's format.");
  });
};
player.onplay = player.onseeked = markPlayingWord;
downloads.forEach((button) => (button.onclick = () => download(button.dataset.format).catch(fail)));
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  openFile(event.dataTransfer.files[0]);
};
showServer();
