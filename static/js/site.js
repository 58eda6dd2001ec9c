// Small behaviours that pages ask for with data attributes.

document.querySelector("form[data-send-at-once]")?.submit();
document.querySelector("[data-select]")?.select();
for (const tab of document.querySelectorAll(".tabs [aria-current]")) {
  tab.parentElement.scrollLeft = tab.offsetLeft - tab.parentElement.clientWidth / 2;
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  // An upload, or a model that loads, keeps the old page on the screen for a long while.
  else if (event.target.getAttribute("method") === "post") event.submitter?.setAttribute("aria-busy", true);
});
addEventListener("pageshow", () => document.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));

// A live part that cannot be refreshed must not pass for a job that stands still, or vanish with an ended sign-in.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!new URL(detail.xhr.responseURL).pathname.startsWith("/sign-in/")) return;
  detail.shouldSwap = false;
  location.reload();
});
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.xhr.status) document.getElementById("unanswered").hidden = detail.xhr.status < 500;
});
document.addEventListener("htmx:sendError", () => (document.getElementById("unanswered").hidden = false));

// Text that outlives a reload or a failed request, until the page says that it was saved.
for (const field of document.querySelectorAll("[data-keep]")) {
  const key = `rankloop:${field.dataset.keep}`;
  if ("saved" in field.dataset) localStorage.removeItem(key);
  field.value ||= localStorage.getItem(key) ?? "";
  field.addEventListener("input", () => localStorage.setItem(key, field.value));
}

// A browser sends only the names of a folder's files, so their paths go in a field of their own.
for (const input of document.querySelectorAll("input[data-most-files]")) {
  input.addEventListener("change", () => {
    const most = Number(input.dataset.mostFiles);
    input.setCustomValidity(input.files.length > most ? `Send more than ${most} files as a zip file.` : "");
    if (input.webkitdirectory) input.form.paths.value = JSON.stringify([...input.files].map((x) => x.webkitRelativePath));
  });
}
