import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { may } from "../lib/session.js";
import { act, outcome } from "./actions.js";
import { time } from "./common.js";

const MOST_BANNERS = 3;

/** Whether a pause holds the whole of a task that has these labels, and not just one agent. */
export const holds = (pause, labels) =>
  !pause.agent && Object.entries(pause.labels).every(([name, value]) => labels[name] === value);

export function pauseBanners(page, pauses) {
  const unpause = async ({ agent, labels }) => void (await ask("Unpause", { space: page.space, agent, labels }));
  const banner = (pause) =>
    h(
      "div.callout.warn",
      { key: pause.message },
      h("span", h("b", sentence(pause.message)), pause.since > 0 && [" since ", time(pause.since)]),
      may("Unpause") && h("button", { onclick: () => act(page, "pauses", () => unpause(pause)) }, "Unpause"),
    );
  const [first, rest] = [pauses.slice(0, MOST_BANNERS), pauses.slice(MOST_BANNERS)];
  return (
    pauses.length > 0 &&
    h(
      "div.pauses.stack",
      first.map(banner),
      rest.length > 0 && h("details", h("summary", `${rest.length} more`), h("div.stack", rest.map(banner))),
      outcome(page, "pauses"),
    )
  );
}
