// What a person has typed for one escalation, and what became of sending it. It lasts as long as the tab.

import { redraw } from "../lib/dom.js";

const NAME = "decided_by";
const drafts = new Map();

class Draft {
  /** By the name of the control. Only what the person has changed is here. */
  fields = {};
  /** {request, at} for a decision that has had no reply yet. */
  sent = null;
  /** The sentence that says why the last decision was not applied, or may not have been. */
  setback = "";
  #key;

  constructor(key) {
    this.#key = key;
    Object.assign(this, JSON.parse(sessionStorage.getItem(key)));
  }

  /** The name is kept for the next decision too. */
  get name() {
    return this.fields[NAME] ?? sessionStorage.getItem(NAME) ?? "";
  }

  change(changes) {
    Object.assign(this, changes);
    redraw();
    try {
      sessionStorage.setItem(this.#key, JSON.stringify(this));
      sessionStorage.setItem(NAME, this.name);
    } catch {
      // A draft too large for the storage still lasts until the page is reloaded.
    }
  }

  /** A form's `oninput`. */
  record = ({ target }) => {
    const value = target.type === "checkbox" && !target.checked ? "" : target.value;
    this.change({ fields: { ...this.fields, [target.name]: value } });
  };

  discard() {
    drafts.delete(this.#key);
    sessionStorage.removeItem(this.#key);
  }
}

export function draftOf(space, status, escalationId) {
  const key = JSON.stringify([space, status.id, status.opened_at, escalationId]);
  if (!drafts.has(key)) drafts.set(key, new Draft(key));
  return drafts.get(key);
}

export function forgetDrafts() {
  drafts.clear();
  sessionStorage.clear();
}
