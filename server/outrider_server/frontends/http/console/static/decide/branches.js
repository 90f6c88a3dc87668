// Trying each failed branch again, with another item or the same one, or skipping it.

import { h } from "../lib/dom.js";
import { sentence, shortened } from "../lib/format.js";
import { parsed, radios, textField } from "./fields.js";

const LONGEST_PREVIEW = 200;

function branch({ index, agent, item_json: item, is_cut: isCut }, fields) {
  const [remedyName, itemName] = [`branch ${index}`, `item ${index}`];
  const remedy = fields[remedyName] ?? "retry";
  const mended = fields[itemName] ?? (isCut ? "" : item);
  const remedies = ["retry", item && "mend", "skip"].filter(Boolean).map((name) => [name, sentence(name)]);
  return {
    controls: h(
      "div.branch",
      { key: index },
      h("p", h("b", `Branch ${index}`), ` failed at ${agent} `, item && h("code", shortened(item, LONGEST_PREVIEW))),
      radios(`Branch ${index}`, remedyName, remedies, remedy),
      remedy === "mend" &&
        textField(`New item for branch ${index} (JSON)`, itemName, mended, { rows: 2, isCode: true }),
    ),
    mend: remedy !== "retry" && { index, item_json: remedy === "mend" ? mended : "" },
    obstacle: remedy === "mend" && parsed(mended) === undefined && `The new item for branch ${index} is not JSON.`,
  };
}

export function failedBranches(failed, fields) {
  const branches = failed.map((it) => branch(it, fields));
  return {
    controls: branches.map((it) => it.controls),
    request: { mends: branches.map((it) => it.mend).filter(Boolean) },
    obstacle: branches.find((it) => it.obstacle)?.obstacle,
  };
}
