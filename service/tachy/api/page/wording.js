// Times, counts, languages and states, as the page writes them.

const LANGUAGES = new Intl.DisplayNames(["en"], { type: "language" });

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const two = (value) => String(value).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function languageName(code) {
  try {
    return LANGUAGES.of(code);
  } catch {
    return code; // A model may have names of its own.
  }
}

const STATES = {
  waiting: "Waiting",
  uploading: "Uploading",
  hearing: "Transcribing",
  listening: "Listening",
  finishing: "Finishing",
  refused: "Not transcribed",
};

export function stateOf({ state, words }) {
  if (state === "done") return words.length ? counted(words.length, "word") : "No speech";
  if (state === "stopped") return words.length ? `Stopped after ${counted(words.length, "word")}` : "Stopped";
  return STATES[state];
}
