// The editor for demonstrations.

import { byId } from "./dom.js";
import { call } from "./server.js";

const PREVIEW_DELAY = 250;

export class Editor {
  answer = byId("answer");

  constructor(_device, changed) {
    const edited = () => {
      changed();
      this.preview();
    };
    this.answer.addEventListener("input", edited);
    byId("use-best").addEventListener("click", () => {
      if (this.answer.value.trim() && !confirm("Replace what you have written?")) return;
      this.answer.value = this.best;
      this.focus();
      edited();
    });
  }

  show(task) {
    this.best = task.best;
    byId("use-best").hidden = !task.best;
    byId("preview").replaceChildren();
  }

  preview() {
    clearTimeout(this.timer);
    this.timer = setTimeout(async () => {
      const text = this.answer.value;
      const { html } = await call("preview", { text }).catch(() => ({})); // `call` shows what is wrong
      if (html !== undefined && text === this.answer.value) byId("preview").innerHTML = html;
    }, PREVIEW_DELAY);
  }

  read() {
    return { text: this.answer.value };
  }

  write(draft) {
    this.answer.value = draft?.text ?? "";
    if (this.answer.value) this.preview();
  }

  problem() {
    return this.answer.value.trim() ? "" : "Write an answer first.";
  }

  handleKey() {
    return false;
  }

  focus() {
    this.answer.focus();
  }
}
