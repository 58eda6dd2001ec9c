// What is kept in the browser, so that no work depends on the connection: drafts, and submits not yet acknowledged.

export class Device {
  constructor(owner) {
    this.prefix = `rankloop:${owner}:`;
  }

  get(name) {
    return JSON.parse(localStorage.getItem(this.prefix + name));
  }

  set(name, value) {
    if (value === null) localStorage.removeItem(this.prefix + name);
    else localStorage.setItem(this.prefix + name, JSON.stringify(value));
  }

  // Calls back when another tab changes a value.
  watch(callback) {
    addEventListener("storage", ({ key, newValue }) => {
      if (key?.startsWith(this.prefix)) callback(key.slice(this.prefix.length), JSON.parse(newValue));
    });
  }

  // The newer of this device's draft and the server's.
  draft(task) {
    const own = this.get(`draft:${task.key}`);
    return own && own.at >= (task.draft?.at ?? 0) ? own : task.draft;
  }

  // Oldest first. Each has a key of its own, so that two tabs cannot overwrite each other's.
  outbox() {
    const names = Object.keys(localStorage).filter((key) => key.startsWith(`${this.prefix}out:`));
    return names.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean).sort((a, b) => a.at - b.at);
  }

  post(task, action, body) {
    this.set(`out:${task.key}`, { key: task.key, assignment: task.assignment, action, body, at: Date.now() });
  }

  // The server has answered this letter. A later one for the same task stays.
  answered(letter, accepted) {
    if (this.get(`out:${letter.key}`)?.at !== letter.at) return;
    this.set(`out:${letter.key}`, null);
    if (accepted) this.set(`draft:${letter.key}`, null);
  }
}
