// The Speak button, and the transcript that it makes. However that ends, its words and its audio stay.

import { changed, onChange } from "./changes.js";
import { checkConnection } from "./connection.js";
import { $, setText } from "./dom.js";
import { askForKeyIfNeeded } from "./key-field.js";
import { add, library, show } from "./library.js";
import { transcribeLive } from "./live.js";
import { openMicrophone } from "./microphone.js";
import { chosenOptions } from "./options.js";
import { joinWords } from "./paragraphs.js";
import { attachAudio } from "./playable.js";
import { clearProblems, report } from "./problems.js";
import { Refused, askJson } from "./requests.js";
import { Transcript } from "./transcript.js";

const SAMPLE_WORDS = 500;
const LOST = "The connection to the server was lost, and the recording ended there.";
const GAVE_UP = "You stopped waiting for the last words.";
const KEPT = "The audio is kept: Transcribe again sends all of it.";

let busy = false; // From the press of Speak until the last words.
let current = null;

export const microphoneLevel = () => current?.microphone.level() ?? 0;

async function dictate() {
  clearProblems();
  // A browser hides why a socket was refused, so a wrong key or an absent server is found first.
  if (!(await checkConnection())) return askForKeyIfNeeded();
  $("player").pause();
  const microphone = await openMicrophone();
  const transcript = add(
    new Transcript({ title: nextTitle(), spoken: true, state: "listening", onlyCopy: true }),
  );
  current = { microphone, transcript };
  show(transcript);
  const recorded = microphone.ended.then((audio) => {
    if (transcript.state === "listening") transcript.enter("finishing");
    attachAudio(transcript, audio);
  });
  const options = chosenOptions();
  const { signal } = transcript.work;
  try {
    transcript.warnings = await transcribeLive(microphone, options, {
      signal,
      onWords(words, final) {
        transcript.tentative = final ? [] : words;
        if (final) transcript.words.push(...words);
        changed();
      },
    });
    transcript.enter("done");
  } catch (error) {
    const reason = signal.aborted ? GAVE_UP : error instanceof Refused ? error.message : LOST;
    transcript.enter("stopped", `${reason} ${KEPT}`);
    checkConnection();
  }
  microphone.stop();
  await recorded;
  nameLanguage(transcript, Object.fromEntries(options).language);
}

function nextTitle() {
  const numbers = library.transcripts
    .filter(({ spoken }) => spoken)
    .map(({ title }) => Number(title.split(" ")[1]));
  return `Recording ${Math.max(0, ...numbers) + 1}`;
}

// A socket does not say which language it heard.
async function nameLanguage(transcript, given) {
  if (transcript.state !== "done" || !transcript.words.length) return;
  const text = joinWords(transcript.words.slice(0, SAMPLE_WORDS));
  const detect = () => askJson("language", { text }).catch(() => ({ language: null }));
  transcript.language = given ?? (await detect()).language;
  changed();
}

async function onPress() {
  if (busy) return current?.microphone.stop();
  busy = true;
  changed();
  await dictate().catch((error) => report(error.message));
  [busy, current] = [false, null];
  changed();
}

// The button is never `disabled`, which would take the focus from it.
function render() {
  const listening = current?.transcript.state === "listening";
  setText($("record"), listening ? "Stop" : current ? "Finishing…" : busy ? "Starting…" : "Speak");
  $("record").ariaDisabled = busy && !listening;
  $("record").classList.toggle("recording", listening);
}

$("record").onclick = onPress;
onChange(render);
