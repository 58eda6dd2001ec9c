// The prompt's numbered passages, beside the responses. Pointing at a citation brings its passage into view.

import { byId, clone } from "./dom.js";

const list = byId("evidence").querySelector("ol");

export function showEvidence(passages) {
  const items = passages.map(({ origin, text }) => {
    const item = clone("passage");
    [item.firstChild.textContent, item.lastChild.textContent] = [origin, text];
    return item;
  });
  list.replaceChildren(...items);
  byId("evidence").hidden = !items.length;
  byId("evidence").scrollTop = 0;
}

byId("task").addEventListener("pointerover", ({ target }) => {
  const cited = target.matches(".cite:not(.invalid)") && list.children[target.textContent - 1];
  if (!cited) return;
  for (const item of list.children) item.classList.toggle("cited", item === cited);
  cited.scrollIntoView({ block: "nearest" });
});
