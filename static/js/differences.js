// Marks the words in which near-identical responses differ. It paints ranges and leaves the text as it is.

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const SHARED_PAIRS = 0.6; // of neighbouring words, for two responses to count as near-identical
const MAX_EDITS = 400;

function wordsOf(element) {
  const words = [];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const { segment, index } of segmenter.segment(walker.currentNode.data)) {
      if (segment.trim()) words.push({ text: segment, node: walker.currentNode, index });
    }
  }
  const texts = words.map((word) => word.text);
  return { words, texts, pairs: new Set(texts.slice(1).map((text, i) => `${texts[i]} ${text}`)) };
}

function alike(a, b) {
  const shared = [...a.pairs].filter((pair) => b.pairs.has(pair)).length;
  return shared > 0 && shared >= SHARED_PAIRS * Math.max(a.pairs.size, b.pairs.size);
}

export function differences(elements) {
  const responses = elements.map(wordsOf);
  const marked = new Set();
  responses.forEach((a, place) => {
    for (const b of responses.slice(place + 1).filter((other) => alike(a, other))) {
      let i = 0, j = 0;
      for (const { added, removed, count } of Diff.diffArrays(a.texts, b.texts, { maxEditLength: MAX_EDITS }) ?? []) {
        const words = removed ? a.words.slice(i, i + count) : added ? b.words.slice(j, j + count) : [];
        words.forEach((word) => marked.add(word));
        if (!added) i += count;
        if (!removed) j += count;
      }
    }
  });
  const ranges = [];
  for (const { words } of responses) {
    words.forEach((word, i) => {
      if (!marked.has(word)) return;
      // Neighbours share a range, which then covers the space between them.
      if (!marked.has(words[i - 1])) ranges[ranges.push(new Range()) - 1].setStart(word.node, word.index);
      ranges.at(-1).setEnd(word.node, word.index + word.text.length);
    });
  }
  return ranges;
}
