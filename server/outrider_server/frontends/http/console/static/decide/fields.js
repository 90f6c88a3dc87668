// The frame and the controls that both forms share. Each control shows what its draft holds.

import { h } from "../lib/dom.js";
import { card, field } from "../parts/common.js";
import { fate } from "./sending.js";

/** It is locked while a decision is on its way, since a second one could not replace it. */
export const formCard = (title, draft, onsubmit, controls, buttons) =>
  card(
    title,
    null,
    h(
      "form",
      { oninput: draft.record, onsubmit },
      h("fieldset.decision", { disabled: Boolean(draft.sent) }, controls, fate(draft), buttons),
    ),
  );

export const textField = (title, name, text, { rows = 3, isCode = false } = {}) =>
  field(title, h("textarea", { name, rows, class: isCode && "code", spellcheck: isCode && "false" }, text), name);

export const nameField = (draft) =>
  field("Your name (optional)", h("input", { name: "decided_by", value: draft.name, autocomplete: "name" }));

/** Each option is [value, title]. */
export const radios = (label, name, options, chosen) =>
  h(
    "div.switch",
    { role: "radiogroup", "aria-label": label },
    options.map(([value, title]) =>
      h("label", { key: value }, h("input", { type: "radio", name, value, checked: value === chosen }), title),
    ),
  );

export const menu = (name, prompt, options, chosen) =>
  h(
    "select",
    { name },
    [["", prompt], ...options].map(([value, title]) => h("option", { value, selected: value === chosen }, title)),
  );

/** Only to check the text, which is sent as it was typed so that no number is rounded. Undefined if it is not JSON. */
export function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
