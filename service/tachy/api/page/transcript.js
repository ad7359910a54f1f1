// One recording and all that is known of it.

const UNDER_WAY = ["waiting", "uploading", "hearing", "listening", "finishing"];

export class Transcript {
  title = "";
  spoken = false; // It came from the microphone.
  state = "waiting"; // One of UNDER_WAY, or done, stopped or refused.
  words = []; // Each has word, start and end, and may have speaker and unsure. Appended to, or replaced whole.
  tentative = []; // The words of a stream that may still change.
  names = {}; // What the user calls each speaker. Replaced whole.
  duration = null;
  language = null;
  trouble = ""; // Why it is waiting, was refused or stopped.
  warnings = [];

  options = null; // As they stood when it was added.
  audio = null; // A blob.
  onlyCopy = false; // The audio would be lost with the page.
  playable = null; // A URL for the player; false if the browser cannot play the audio.
  uploaded = 0; // A fraction.
  since = Date.now(); // When its state began.
  work = new AbortController();

  constructor(fields) {
    Object.assign(this, fields);
  }

  get underWay() {
    return UNDER_WAY.includes(this.state);
  }

  get heardUntil() {
    return (this.tentative.at(-1) ?? this.words.at(-1))?.end ?? 0;
  }

  enter(state, trouble = "") {
    Object.assign(this, { state, trouble, since: Date.now() });
    if (this.underWay) return;
    // What was on the screen stays there.
    this.words.push(...this.tentative.splice(0).map((word) => ({ ...word, unsure: true })));
  }

  // Its speakers, by number. Those with one name share a colour, and a lone speaker needs no label.
  cast() {
    const numbers = [...new Set(this.words.map(({ speaker }) => speaker))].filter(Number.isInteger);
    const byName = new Map();
    const cast = new Map();
    for (const number of numbers.length > 1 ? numbers : []) {
      const name = this.names[number] ?? `Speaker ${number + 1}`;
      if (!byName.has(name)) byName.set(name, { name, number });
      cast.set(number, byName.get(name));
    }
    return cast;
  }

  rename(oldName, newName) {
    const names = { ...this.names };
    for (const [number, { name }] of this.cast()) {
      if (name === oldName) names[number] = newName || undefined;
    }
    this.names = names;
  }
}
