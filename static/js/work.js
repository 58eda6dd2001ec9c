// The labeling pages: one task on the screen, the next one loaded, and submits sent from an outbox.

import { Device } from "./device.js";
import { announce, byId, clone, fillText, keyName, toggle } from "./dom.js";
import { showEvidence } from "./evidence.js";
import { call, Refusal } from "./server.js";

const page = byId("work").dataset;
const leaseMs = page.lease * 60_000;
const RETRY_MS = 3000;
const DRAFT_MS = 2000;
const IDLE_MS = 5 * 60_000; // after this long without input, the lease is left to run out and the clock stops
const correcting = JSON.parse(byId("correcting")?.textContent ?? "null");
const device = new Device(page.owner);
const { Editor } = await import(page.kind === "rank" ? "./ranking.js" : "./writing.js");

let current = null; // on the screen
let ahead; // loaded; null if the server has none to spare, undefined if it was not asked yet
let submitted = null; // the last one, for undo
let seconds = 0, clock = performance.now(), lastInput = Date.now(), lastBeat = Date.now();
let draftTimer, retryTimer, refusal = "";
let queue = Promise.resolve();

const editor = new Editor(device, keepDraft);
const active = () => !document.hidden && Date.now() - lastInput < IDLE_MS;

function tick() {
  const now = performance.now();
  if (active()) seconds += Math.min(now - clock, 2000) / 1000; // a longer gap is a computer asleep
  clock = now;
}

function work() {
  tick();
  return { ...editor.read(), seconds };
}

function keepDraft() {
  byId("problem").textContent = "";
  device.set(`draft:${current.key}`, { ...work(), at: Date.now() });
  clearTimeout(draftTimer);
  draftTimer = setTimeout(beat, DRAFT_MS);
}

function show(task) {
  current = task;
  byId("task").hidden = !task;
  byId("empty").hidden = Boolean(task);
  byId("lease-lost").hidden = true;
  showEvidence(task?.evidence ?? []);
  if (!task) return void (byId("empty-text").textContent = "Loading…");
  if (task.rules !== page.rules) return location.reload(); // the questions or the guidelines have changed
  const turns = task.prompt.map(({ role, content, html }) => {
    const turn = clone("turn");
    turn.querySelector(".role").textContent = role;
    fillText(turn, html, content);
    return turn;
  });
  byId("prompt").replaceChildren(...turns);
  byId("prompt").scrollTop = turns.at(-1).offsetTop - 8;
  byId("task").dataset.assignment = task.assignment;
  const draft = device.draft(task);
  editor.show(task);
  editor.write(draft);
  editor.focus();
  [seconds, clock] = [draft?.seconds ?? 0, performance.now()];
  [byId("problem").textContent, refusal] = [refusal, ""];
  announce("A new task is shown.");
}

function showNothing({ paused, coming }) {
  show(null);
  const planned = coming && page.kind === "rank";
  const waiting = planned && coming.state === "running";
  const counts = coming?.total ? `${coming.done} of ${coming.total} prompts are done.` : "The model is loading.";
  const none = `No task is waiting for you${planned ? ", but a job is queued to make more" : ""}. This page keeps looking.`;
  byId("empty-text").textContent = paused ?? (waiting ? `New tasks are being made. ${counts}` : none);
  byId("coming").hidden = !waiting;
  if (coming?.total) Object.assign(byId("coming"), { max: coming.total, value: coming.done });
  if (byId("empty-next")) byId("empty-next").hidden = Boolean(planned || paused);
  retryTimer = setTimeout(sync, waiting ? RETRY_MS / 2 : planned ? RETRY_MS : 3 * RETRY_MS);
}

// The labeler may have moved on while the request was under way.
function receive(answer, asked) {
  const { task } = answer;
  if (answer.paused) return (ahead = null), showNothing(answer);
  if (task && (task.key === current?.key || device.get(`out:${task.key}`))) return;
  if (!current) task ? show(task) : asked.behind || showNothing(answer);
  else if (task || asked.behind === current.assignment) ahead = task;
}

function wanted() {
  const needed = !correcting && (!current || (ahead === undefined && active()));
  return needed ? { kind: page.kind, behind: current?.assignment ?? 0 } : undefined;
}

// Empty the outbox, then fetch what is missing. The last letter asks for the next task as well.
async function exchange() {
  for (let letters; (letters = device.outbox()).length; ) {
    const [letter] = letters;
    const next = letters.length === 1 ? wanted() : undefined;
    try {
      const answer = await call(`${letter.assignment}/${letter.action}`, { ...letter.body, next });
      device.answered(letter, true);
      if (correcting?.key === letter.key) return location.assign(`${page.base}history/`);
      if (next) receive(answer, next);
      if (next && !next.behind && !answer.task) return;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      // The task comes back with its draft, to be put right.
      device.answered(letter, false);
      [refusal, ahead] = [`Not saved: ${error.message}`, undefined];
      show(correcting);
    }
  }
  for (let next; !device.outbox().length && (next = wanted()); ) {
    const answer = await call("next", { next });
    receive(answer, next);
    if (!answer.task && !next.behind) return;
  }
}

// Requests go one at a time, in order. What fails is tried again until it gets through.
function enqueue(request) {
  queue = queue.then(request).catch((error) => {
    if (error instanceof Refusal) byId("problem").textContent = error.message;
    clearTimeout(retryTimer);
    retryTimer = setTimeout(sync, RETRY_MS);
  });
}

function sync() {
  clearTimeout(retryTimer);
  enqueue(exchange);
}

// Renews the leases, and copies the draft to the server for the labeler's other devices.
function beat() {
  lastBeat = Date.now();
  if (correcting) return;
  enqueue(async () => {
    const [task, spare] = [current, ahead];
    if (!task) return;
    const { held } = await call(`${task.assignment}/draft`, { draft: device.get(`draft:${task.key}`) });
    if (task === current) byId("lease-lost").hidden = held;
    if (spare && !(await call(`${spare.assignment}/draft`)).held && spare === ahead) ahead = null;
  });
}

function finish(action, body) {
  clearTimeout(draftTimer);
  device.post(current, action, body);
  if (!correcting) {
    const next = ahead ?? null;
    ahead = undefined;
    show(next);
  }
  sync();
}

function count(change) {
  if (byId("count")) byId("count").textContent = Number(byId("count").textContent) + change;
  if (byId("undo")) byId("undo").disabled = change < 0;
}

byId("task").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!current || (byId("problem").textContent = editor.problem())) return;
  submitted = current;
  count(1);
  finish("submit", work());
});

byId("undo")?.addEventListener("click", () =>
  enqueue(async () => {
    if (!submitted) return;
    await exchange();
    const { task } = await call(`${submitted.assignment}/undo`);
    [submitted, ahead] = [null, current];
    count(-1);
    show(task);
  }),
);

const dialog = byId("skip-dialog");
byId("skip")?.addEventListener("click", () => {
  dialog.querySelector("form").reset();
  if (current) dialog.showModal();
});
dialog.addEventListener("submit", ({ target, submitter }) => {
  if (!submitter.value || !current) return;
  dialog.close();
  finish("skip", { reason: target.elements.reason.value, report: target.elements.report.checked });
});

document.addEventListener("keydown", (event) => {
  if (dialog.open || event.altKey || event.isComposing) return;
  const { target } = event;
  const name = keyName(event);
  const modified = event.ctrlKey || event.metaKey;
  const typing = target.matches("textarea, input:not([type=radio], [type=checkbox])");
  if (name === "Enter" && (modified || !target.matches("textarea, button, a, summary"))) {
    if (!event.repeat) byId("task").requestSubmit();
  } else if (name === "Escape") target.blur();
  else if (modified || typing || (event.repeat && name.length === 1)) return;
  else if (!(current && editor.handleKey(name, event))) {
    const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === name);
    if (!button) return;
    button.click();
  }
  event.preventDefault();
});

// A tool that was clicked does not keep the focus, where it would take the next Enter.
document.querySelector(".tools").addEventListener("mousedown", (event) => event.preventDefault());

for (const type of ["keydown", "pointerdown", "pointermove", "wheel"]) {
  addEventListener(type, () => (lastInput = Date.now()), { capture: true, passive: true });
}
setInterval(() => {
  tick();
  if (current && active() && Date.now() - lastBeat > Math.min(30_000, leaseMs / 3)) beat();
}, 1000);
addEventListener("online", sync);

device.watch((name, draft) => {
  if (!current || name !== `draft:${current.key}` || correcting) return;
  if (draft) return editor.write(draft);
  ahead = undefined; // another tab has submitted it
  show(null);
  sync();
});

toggle("raw", device, (on) => byId("work").classList.toggle("raw", on));
if (byId("guidelines")) {
  const { version } = byId("guidelines").dataset;
  if (device.get("guidelines-version") !== version) device.set("show-guidelines", true);
  device.set("guidelines-version", version);
  toggle("show-guidelines", device, (on) => (byId("guidelines").hidden = !on));
}
if (correcting) show(correcting);
sync();
