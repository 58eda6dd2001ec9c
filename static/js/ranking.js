// The ranking editor. Keys, clicks and drags all change `ranks`, and `render` shows it everywhere.

import { differences } from "./differences.js";
import { announce, byId, clone, fillText, toggle } from "./dom.js";
import * as questions from "./questions.js";

const LETTERS = "ABCDEFGHI";
const DRAG = { forceFallback: true, fallbackOnBody: true, sort: false, animation: 0, emptyInsertThreshold: 12 };

export class Editor {
  cards = [];
  sortables = [];

  constructor(device, changed) {
    this.changed = changed;
    toggle("whole", device, (on) => byId("work").classList.toggle("whole", on));
    toggle("differences", device, () => this.markDifferences());
    byId("raw").addEventListener("click", () => setTimeout(() => this.markDifferences()));
    byId("responses").addEventListener("change", ({ target }) => {
      if (target.closest(".ranks")) this.setRank(this.cards.indexOf(target.closest(".card")), Number(target.value));
      else changed();
    });
    for (const id of ["all-bad", "comment"]) byId(id).addEventListener("input", changed);
  }

  show(task) {
    this.sortables.splice(0).forEach((sortable) => sortable.destroy());
    const k = task.candidates.length;
    this.cards = task.candidates.map((candidate, place) => this.card(candidate, place, k, task.asks));
    byId("responses").dataset.k = k;
    byId("responses").replaceChildren(...this.cards);
    byId("responses").scrollTop = 0;
    byId("tray").replaceChildren(...Array.from({ length: k + 1 }, (_, i) => this.slot((i + 1) % (k + 1), k)));
    setTimeout(() => this.markDifferences()); // after the task is on the screen
  }

  card(candidate, place, k, asks = "project") {
    const card = clone("card");
    Object.assign(card.dataset, { id: candidate.id, letter: LETTERS[place] });
    card.setAttribute("aria-label", `Response ${LETTERS[place]}`);
    fillText(card, candidate.html, candidate.text);
    card.querySelector(".cut-off").hidden = !candidate.cut_off;
    const ranks = card.querySelector(".ranks");
    ranks.setAttribute("aria-label", `Rank of response ${LETTERS[place]}, 1 for the best`);
    for (let rank = 1; rank <= k; rank++) {
      const segment = ranks.appendChild(clone("segment"));
      Object.assign(segment.firstChild, { name: candidate.id, value: rank });
      segment.lastChild.textContent = rank;
    }
    questions.prepare(card, asks);
    this.draggable(card.querySelector(".grip"), { put: false });
    return card;
  }

  // Rank 0 is the slot for responses that have none yet.
  slot(rank, k) {
    const slot = clone("slot");
    slot.classList.toggle("unranked", !rank);
    slot.firstChild.firstChild.textContent = { 1: " best", [k]: " worst" }[rank] ?? "";
    slot.firstChild.prepend(rank || "to rank");
    slot.lastChild.dataset.rank = rank;
    this.draggable(slot.lastChild, {});
    return slot;
  }

  draggable(list, group) {
    const onEnd = ({ item, to }) => {
      if (to.dataset.rank) this.setRank(Number(item.dataset.place), Number(to.dataset.rank));
      else this.render();
    };
    this.sortables.push(new Sortable(list, { ...DRAG, group: { name: "order", ...group }, onEnd }));
  }

  chip(place) {
    const chip = Object.assign(document.createElement("span"), { className: "chip", textContent: LETTERS[place] });
    chip.dataset.place = place;
    return chip;
  }

  render() {
    this.cards.forEach((card, place) => {
      card.classList.toggle("active", place === this.active);
      card.querySelector(".grip").replaceChildren(this.chip(place));
      for (const input of card.querySelectorAll(".ranks input")) input.checked = +input.value === this.ranks[place];
    });
    for (const slot of byId("tray").querySelectorAll(".slot-chips")) {
      slot.replaceChildren(...this.placesAt(Number(slot.dataset.rank)).map((place) => this.chip(place)));
    }
  }

  placesAt(rank) {
    return this.ranks.flatMap((each, place) => (each === rank ? [place] : []));
  }

  // The ranks in use, best first.
  levels() {
    return [...new Set(this.ranks.filter(Boolean))].sort((a, b) => a - b);
  }

  setRank(place, rank, ranks = this.ranks) {
    this.steps.push([this.ranks, this.active]);
    this.ranks = ranks.with(place, rank);
    const after = this.ranks.indexOf(0, place);
    this.active = after >= 0 ? after : this.ranks.includes(0) ? this.ranks.indexOf(0) : (place + 1) % ranks.length;
    this.render();
    this.changed();
    const names = (level) => this.placesAt(level).map((each) => LETTERS[each]).join(" tied with ");
    announce(`Order: ${this.levels().map(names).join(", then ")}. ${this.placesAt(0).length} left.`);
  }

  // A letter puts its response next, or with Shift beside the last one. A second press takes it out again.
  pick(place, tie) {
    if (this.ranks[place]) return this.setRank(place, 0);
    const levels = this.levels();
    const closed = this.ranks.map((rank) => levels.indexOf(rank) + 1);
    this.setRank(place, Math.max(1, levels.length + (tie ? 0 : 1)), closed);
  }

  // Returns whether the key was used.
  handleKey(name, event) {
    const k = this.cards.length;
    const place = name.length === 1 ? LETTERS.slice(0, k).toLowerCase().indexOf(name) : -1;
    const step = { ArrowLeft: -1, ArrowRight: 1 }[name];
    if (questions.handleKey(name, event.target, this.cards)) this.changed();
    else if (place >= 0) this.pick(place, event.shiftKey);
    else if (/^[1-9]$/.test(name) && name <= k) {
      const focused = this.cards.indexOf(event.target.closest(".ranks")?.closest(".card"));
      if (focused >= 0) event.target.blur();
      this.setRank(focused >= 0 ? focused : this.active, Number(name));
      this.reveal();
    } else if (name === "Backspace" && this.steps.length) {
      [this.ranks, this.active] = this.steps.pop();
      this.render();
      this.changed();
    } else if (step && !event.target.matches("input, .wide")) {
      this.active = (this.active + step + k) % k;
      this.render();
      this.reveal();
      this.cards[this.active].querySelector(".body").focus({ preventScroll: true }); // so that up and down scroll it
    } else if (name === "t") byId("comment").focus();
    else return false;
    return true;
  }

  reveal() {
    this.cards[this.active].scrollIntoView({ block: "nearest" });
  }

  markDifferences() {
    const view = byId("work").classList.contains("raw") ? ".source" : ".rendered";
    const ranges = window.Highlight ? differences(this.cards.map((card) => card.querySelector(view))) : [];
    const highlight = window.Highlight && new Highlight();
    if (byId("differences").getAttribute("aria-pressed") === "true") ranges.forEach((range) => highlight.add(range));
    CSS.highlights?.set("difference", highlight);
    byId("differences").hidden = !ranges.length;
  }

  read() {
    const ranked = this.cards.map((card, place) => [card.dataset.id, this.ranks[place]]).filter(([, rank]) => rank);
    return {
      ranks: Object.fromEntries(ranked),
      ratings: Object.fromEntries(this.cards.map((card) => [card.dataset.id, questions.read(card)])),
      all_bad: byId("all-bad").checked,
      comment: byId("comment").value,
    };
  }

  write(draft) {
    const given = this.cards.map((card) => draft?.ranks?.[card.dataset.id] ?? 0);
    // Ranks from the API may have gaps wider than K.
    const fits = Math.max(...given) <= given.length;
    this.ranks = fits ? given : given.map((rank) => rank && 1 + given.filter((other) => other && other < rank).length);
    this.active = Math.max(0, this.ranks.indexOf(0));
    this.steps = [];
    for (const card of this.cards) questions.write(card, draft?.ratings?.[card.dataset.id]);
    byId("all-bad").checked = Boolean(draft?.all_bad);
    byId("comment").value = draft?.comment ?? "";
    this.render();
  }

  // Why this cannot be submitted yet, if so.
  problem() {
    const open = this.placesAt(0).map((place) => LETTERS[place]);
    return open.length ? `Rank every response first; still to rank: ${open.join(", ")}.` : questions.problem(this.cards);
  }

  focus() {
    byId("prompt").focus({ preventScroll: true, focusVisible: false });
  }
}
