// The form for a question that a workflow planned. Only a press on a choice answers it, and Enter in a field does not.

import { h, submitting } from "../lib/dom.js";
import { formCard, nameField, textField } from "./fields.js";
import { send } from "./sending.js";

export function approvalForm(page, { escalation }, draft) {
  const { guidance } = draft.fields;
  const button = (to, index) => {
    const onclick = () => send(page, escalation, draft, { action: "ACTION_CHOOSE", to, guidance });
    return h("button", { key: to, type: "button", class: index === 0 && "primary", onclick }, to);
  };
  return formCard(
    "Answer",
    draft,
    submitting(() => {}),
    [textField("Note (optional)", "guidance", guidance, { rows: 2 }), nameField(draft)],
    [
      h("p.muted", { id: "choices" }, "Choose the stage that the task goes to. The first means yes."),
      h("div.choices", { role: "group", "aria-labelledby": "choices" }, escalation.choices.map(button)),
    ],
  );
}
