// Requests from the labeling pages, and the notices for when they cannot get through.

const base = document.getElementById("work").dataset.base;

// The server understood and said no; sending the same again would not help.
export class Refusal extends Error {}

function showTrouble(id) {
  for (const each of ["offline", "signed-out"]) document.getElementById(each).hidden = each !== id;
}

export async function call(path, body = {}) {
  let response, answer;
  try {
    response = await fetch(`${base}work/${path}/`, {
      method: "POST",
      // Read each time: signing in again in another tab changes it.
      headers: { "X-CSRFToken": document.cookie.match(/rankloop_csrf=(\w+)/)?.[1] ?? "" },
      body: JSON.stringify(body),
      redirect: "manual",
      signal: AbortSignal.timeout(40_000),
    });
    answer = await response.json();
  } catch (error) {
    const signedOut = response && (response.type === "opaqueredirect" || [403, 404].includes(response.status));
    showTrouble(signedOut ? "signed-out" : "offline");
    throw error;
  }
  // A 5xx or 429 has a `detail` too, but it says "not now": the work must stay in the outbox.
  const refused = !response.ok && answer.detail && response.status < 500 && response.status !== 429;
  showTrouble(response.ok || refused ? null : "offline");
  if (!response.ok) throw refused ? new Refusal(answer.detail) : new Error(response.statusText);
  return answer;
}
