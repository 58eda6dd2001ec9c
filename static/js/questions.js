// The questions under each response: radio groups, which the keyboard walks one question at a time.

const groupsIn = (card) => [...card.querySelectorAll(".question")];
const focus = (group) => (group.querySelector(":checked") ?? group.querySelector("input")).focus();

// A study asks its own questions, in place of the project's.
export function prepare(card, asks) {
  for (const set of card.querySelectorAll("footer")) if (set.dataset.asks !== asks) set.remove();
  groupsIn(card).forEach((group, place) => {
    group.setAttribute("aria-label", `${group.dataset.label}, response ${card.dataset.letter}`);
    for (const input of group.querySelectorAll("input")) input.name = `${card.dataset.id}-${place}`;
  });
}

export function read(card) {
  const answered = groupsIn(card).filter((group) => group.querySelector(":checked"));
  return Object.fromEntries(answered.map((g) => [g.dataset.question, JSON.parse(g.querySelector(":checked").value)]));
}

export function write(card, answers = {}) {
  for (const group of groupsIn(card)) {
    for (const input of group.querySelectorAll("input")) {
      input.checked = input.value === String(answers?.[group.dataset.question]);
    }
  }
}

// All responses' first question, then all their second, and so on.
function inOrder(cards) {
  return groupsIn(cards[0]).flatMap((_, place) => cards.map((card) => groupsIn(card)[place]));
}

// Moves to the first required question that is open, and says which it is.
export function problem(cards) {
  const open = inOrder(cards).find((group) => group.hasAttribute("aria-required") && !group.querySelector(":checked"));
  if (!open) return "";
  focus(open);
  return `Answer “${open.dataset.label}” for response ${open.closest(".card").dataset.letter}.`;
}

// Returns whether the key was for a question.
export function handleKey(name, target, cards) {
  const groups = inOrder(cards);
  const group = target.closest(".question");
  if (name === "q" && groups.length) {
    if (group) target.blur();
    else focus(groups.find((each) => !each.querySelector(":checked")) ?? groups[0]);
    return true;
  }
  if (!group) return false;
  if (name === "Backspace") {
    group.querySelectorAll("input").forEach((input) => (input.checked = false));
    return true;
  }
  const value = { y: "true", n: "false" }[name] ?? name;
  const input = [...group.querySelectorAll("input")].find((each) => each.value === value);
  if (input) {
    input.checked = true;
    const next = groups[groups.indexOf(group) + 1];
    if (next) focus(next);
    else target.blur();
  }
  return Boolean(input) || /^\d$/.test(name); // a digit typed here never changes a rank
}
