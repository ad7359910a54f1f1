// Takes files through the server one after another. They wait while it is away, busy or wants its key.

import { changed } from "./changes.js";
import { checkConnection, connection, whenReady } from "./connection.js";
import { askForKeyIfNeeded } from "./key-field.js";
import { add, library, show } from "./library.js";
import { chosenOptions } from "./options.js";
import { attachAudio } from "./playable.js";
import { clearProblems, report } from "./problems.js";
import { Refused } from "./requests.js";
import { Transcript } from "./transcript.js";
import { transcribeFile } from "./upload.js";

const BUSY_RETRY_MS = 3000;
const SERVER_GONE =
  "The server went away while it had this recording. Once it is back, press Transcribe again.";
const CONNECTION_BROKE =
  "The connection broke, though the server is up. Press Transcribe again. If it breaks " +
  "again, the file may have been moved, or be too large or too slow for a proxy on the way.";

let running = false;

// Each of `sources` has a title and audio. Returns their transcripts.
export function enqueue(sources) {
  if (!sources.length) return [];
  clearProblems();
  const idle = !library.transcripts.some(({ underWay }) => underWay);
  const options = connection.model && chosenOptions(); // There are no controls until the model is known.
  const added = sources.map(({ audio, ...fields }) => {
    const transcript = new Transcript({ ...fields, options });
    transcript.work.signal.onabort = () =>
      transcript.underWay && transcript.enter("stopped", "You cancelled this transcript.");
    attachAudio(transcript, audio);
    return add(transcript);
  });
  if (!running) run(idle ? added[0] : null);
  return added;
}

async function run(toShow) {
  running = true;
  const next = () => library.transcripts.find(({ state }) => state === "waiting");
  while (next()) {
    if (!(await checkConnection())) {
      askForKeyIfNeeded();
      toShow = null; // By then the user may be reading something else.
      await whenReady();
    }
    const transcript = next();
    if (transcript) await attempt(transcript, transcript === toShow);
    changed();
  }
  running = false;
}

async function attempt(transcript, takesTheScreen) {
  const before = library.shown;
  if (takesTheScreen) show(transcript);
  try {
    await transcribe(transcript);
  } catch (error) {
    const ready = transcript.work.signal.aborted || (await checkConnection());
    if (transcript.work.signal.aborted) return;
    const refused = error instanceof Refused;
    if (error.status === 429 || (!ready && (error.status === 401 || error.status === 503))) {
      transcript.enter("waiting", ready ? "The server is busy. The page keeps trying." : "");
      changed();
      await new Promise((resume) => setTimeout(resume, BUSY_RETRY_MS));
    } else if (refused && !transcript.words.length) {
      transcript.enter("refused", error.message);
      report(`${transcript.title}: ${error.message}`);
      if (library.shown === transcript) show(before === transcript ? null : before);
    } else {
      transcript.enter("stopped", refused ? error.message : ready ? CONNECTION_BROKE : SERVER_GONE);
    }
  }
}

async function transcribe(transcript) {
  library.shown ??= transcript;
  transcript.uploaded = 0;
  transcript.enter("uploading");
  changed();
  const hear = () => transcript.state === "uploading" && transcript.enter("hearing");
  const last = await transcribeFile(transcript.audio, transcript.options ?? chosenOptions(), {
    signal: transcript.work.signal,
    onUpload(fraction) {
      transcript.uploaded = fraction;
      if (fraction === 1) hear();
      changed();
    },
    onWords(words) {
      hear();
      words.forEach((word) => transcript.words.push(word));
      changed();
    },
  });
  // Speakers are known only at the end.
  if (last.words?.some(({ speaker }) => Number.isInteger(speaker))) transcript.words = last.words;
  transcript.duration = last.duration ?? transcript.duration;
  transcript.language = last.languages?.[0]?.code ?? null;
  transcript.warnings = last.warnings ?? [];
  transcript.enter("done");
}
