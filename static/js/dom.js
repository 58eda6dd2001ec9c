export const byId = (id) => document.getElementById(id);
export const clone = (id) => byId(id).content.firstElementChild.cloneNode(true);
export const announce = (text) => (byId("announcer").textContent = text);

// Fills an element's rendered and raw views. The HTML is the server's, cleaned there.
export function fillText(element, html, text) {
  element.querySelector(".rendered").innerHTML = html;
  element.querySelector(".source").textContent = text;
}

// A toggle button whose state this browser remembers.
export function toggle(id, device, apply) {
  const button = byId(id);
  const set = (on) => {
    button.setAttribute("aria-pressed", on);
    apply(on);
  };
  set(device.get(id) ?? button.getAttribute("aria-pressed") === "true");
  button.addEventListener("click", () => {
    device.set(id, button.getAttribute("aria-pressed") !== "true");
    set(device.get(id));
  });
}

// The letter or digit of a key, also on keyboards where digits need Shift or letters are not Latin.
export function keyName({ key, code }) {
  if (/^[a-z]$/i.test(key)) return key.toLowerCase();
  return key.length === 1 ? (code.match(/^(?:Key|Digit|Numpad)(.)$/)?.[1].toLowerCase() ?? key) : key;
}
