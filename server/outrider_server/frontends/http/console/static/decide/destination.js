// Where a reroute leads: to a stage of the workflow, or else to an agent.

import { h } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { field } from "../parts/common.js";
import { menu } from "./fields.js";

export function destination({ escalation, stages, agents }, fields) {
  const to = fields.to?.trim() ?? "";
  if (stages) {
    const options = stages.map((stage) => [stage, stage === escalation.stage ? `${stage} (current)` : stage]);
    return oneOf("To stage", "Choose a stage", options, to);
  }
  if (session.recipients) {
    const options = session.recipients.map((name) => [name, name]);
    return oneOf("To agent", "Choose an agent", options, to);
  }
  return anyAgent(agents, to, fields);
}

const oneOf = (title, prompt, options, to) => ({
  controls: field(title, menu("to", prompt, options, to)),
  request: { to },
  obstacle: !to && `${prompt}.`,
});

/** Where the config lists no agents the sidecar takes any name, and mail for a mistyped one would never be read. */
function anyAgent(known, to, fields) {
  const isNew = to && !known.includes(to);
  const isConfirmed = fields.new_agent === to;
  const input = { name: "to", value: fields.to, list: "agents", autocomplete: "off", autocapitalize: "none" };
  const confirmation = h("input", { key: to, type: "checkbox", name: "new_agent", value: to, checked: isConfirmed });
  const unknown = `No agent “${to}” has been seen in this task${known.length ? `, only ${known.join(", ")}` : ""}.`;
  return {
    controls: [
      field("To agent", h("input", input)),
      h(
        "datalist",
        { id: "agents" },
        known.map((value) => h("option", { value })),
      ),
      isNew && h("label.line", confirmation, "The name is right, and it is new to this task"),
    ],
    request: { to },
    obstacle: to ? isNew && !isConfirmed && unknown : "Name an agent.",
  };
}
