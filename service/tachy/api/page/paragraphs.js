// Words as paragraphs: one for each turn, and more where a turn pauses or runs long.

const PAUSE_SECONDS = 2;
const LONG_PAUSE_SECONDS = 5;
const BREATH_SECONDS = 0.3;
const MANY_WORDS = 70;
const SENTENCE_END = /[.?!…。！？؟।]["')\]”’»]*$/;
const TITLE = /^(mrs?|ms|dra?|prof|st|sra?|\p{L})\.$/iu;
const UNSPACED = /^[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}$/; // Chinese and Japanese.

export const endsSentence = ({ word }) => SENTENCE_END.test(word) && !TITLE.test(word);

export const spaceBetween = (before, after) =>
  !before || UNSPACED.test(before.word.at(-1) + after.word[0]) ? "" : " ";

export const joinWords = (words) =>
  words.map((word, index) => spaceBetween(words[index - 1], word) + word.word).join("");

function breaksBefore({ words }, word) {
  const pause = word.start - words.at(-1).end;
  if (endsSentence(words.at(-1))) return pause >= PAUSE_SECONDS || words.length >= MANY_WORDS;
  // Some models write no punctuation.
  return pause >= LONG_PAUSE_SECONDS || (pause >= BREATH_SECONDS && words.length >= 2 * MANY_WORDS);
}

// Adds the word to the last paragraph or a new one, and returns that. A word with no label stays in its turn.
export function place(paragraphs, word, cast) {
  const last = paragraphs.at(-1);
  const speaker = cast.get(word.speaker) ?? last?.speaker;
  if (!last || speaker?.name !== last.speaker?.name || breaksBefore(last, word))
    paragraphs.push({ speaker, words: [] });
  paragraphs.at(-1).words.push(word);
  return paragraphs.at(-1);
}

export function paragraphsOf(transcript) {
  const [paragraphs, cast] = [[], transcript.cast()];
  transcript.words.forEach((word) => place(paragraphs, word, cast));
  return paragraphs;
}
