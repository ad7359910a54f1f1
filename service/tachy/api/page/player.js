// Plays the audio of the transcript on the screen.

import { changed, onChange } from "./changes.js";
import { $, setShown, setText } from "./dom.js";
import { markPlaying, offerTheWayBack } from "./following.js";
import { library } from "./library.js";
import { clock } from "./wording.js";
import { spans } from "./words.js";

// A transducer emits a word a little after it begins.
const LEAD_SECONDS = 0.15;
const STEP_SECONDS = { ArrowLeft: -5, ArrowDown: -5, ArrowRight: 5, ArrowUp: 5 };

const player = $("player");
const positions = new WeakMap();
let loaded = { transcript: null, url: null };
let frame = null;

// A failure to decode comes as the element's `error`, and any other is a pause that came first.
const play = () => player.play().catch(() => {});

export const togglePlaying = () => (player.paused ? play() : player.pause());

export function playFromWord(index) {
  if (!loaded.url) return;
  player.currentTime = Math.max(0, loaded.transcript.words[index].start - LEAD_SECONDS);
  play();
}

function playingWord() {
  if (!loaded.url || player.ended || (player.paused && !player.currentTime)) return null;
  const now = player.currentTime + LEAD_SECONDS + 0.01;
  return spans[loaded.transcript.words.findLastIndex(({ start }) => start <= now)] ?? spans[0] ?? null;
}

function showPosition(jumped = false) {
  const [now, length] = [
    player.currentTime,
    loaded.transcript?.duration ?? loaded.transcript?.heardUntil ?? 0,
  ];
  setText($("position"), clock(now));
  setText($("length"), clock(length));
  Object.assign($("seek"), { max: length, value: now, ariaValueText: `${clock(now)} of ${clock(length)}` });
  $("seek").style.setProperty("--played", `${(100 * now) / (length || 1)}%`);
  $("play").ariaLabel = player.paused ? "Play" : "Pause";
  markPlaying(playingWord(), jumped);
  cancelAnimationFrame(frame);
  if (!player.paused) frame = requestAnimationFrame(() => showPosition());
}

function seekTo(seconds) {
  player.currentTime = Math.max(0, seconds);
  showPosition(true);
}

function render() {
  const transcript = library.shown;
  const url = transcript?.playable || null;
  if (url !== loaded.url) {
    if (loaded.url) positions.set(loaded.transcript, player.currentTime);
    if (url) player.src = url;
    else player.removeAttribute("src");
    player.load();
    if (positions.get(transcript)) player.currentTime = positions.get(transcript);
  }
  loaded = { transcript, url };
  setShown($("playback"), Boolean(url));
  $("dock").hidden = !url && !transcript?.underWay;
  showPosition();
}

player.onplay = () => showPosition(true);
player.onseeking = () => showPosition(!player.paused);
player.ontimeupdate = () => showPosition();
player.onpause = () => {
  showPosition();
  offerTheWayBack();
};
player.onerror = () => {
  loaded.transcript.playable = false;
  changed();
};
$("play").onclick = togglePlaying;
$("seek").oninput = () => seekTo($("seek").valueAsNumber);
$("seek").onkeydown = (event) => {
  if (!(event.key in STEP_SECONDS)) return;
  event.preventDefault();
  seekTo(player.currentTime + STEP_SECONDS[event.key]);
};
$("speed").onchange = () => (player.playbackRate = player.defaultPlaybackRate = Number($("speed").value));
onChange(render);
