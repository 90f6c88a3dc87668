// The Blackboard Lab: two agents write one key, while a third holds a cached copy.

import { AGENTS, MODES, Run, SPACE } from "../lab/scripts.js";
import { h, live } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { here } from "../lib/route.js";
import { badge, card, heading, switcher } from "../parts/common.js";

const PAUSE_MS = 700;

class Player {
  run = new Run();
  outcomes = [];
  isPlaying = false;
  error = null;
  #queue = Promise.resolve();
  #isClosed = false;

  constructor(mode, refresh) {
    Object.assign(this, { mode, refresh });
  }

  get isOver() {
    return (
      this.#isClosed ||
      (this.error !== null && !this.error.isPassing) ||
      this.outcomes.length === this.mode.steps.length
    );
  }

  /** Steps queue up, so that quick presses neither overlap nor get lost. */
  step() {
    return (this.#queue = this.#queue.then(async () => {
      if (this.isOver) return;
      if (this.error) this.#startAgain();
      try {
        if (!this.run.entry) await this.run.begin();
        const outcome = await this.mode.steps[this.outcomes.length].act(this.run);
        await this.run.observe();
        this.outcomes.push(outcome);
      } catch (error) {
        this.error = error;
      }
      if (this.isOver || this.error) this.isPlaying = false;
      this.refresh();
    }));
  }

  /** A step that had no reply may have taken effect, so repeating it could show a conflict that the mode never has. */
  #startAgain() {
    this.run.clear();
    Object.assign(this, { run: new Run(), outcomes: [], error: null });
  }

  async toggle() {
    const mine = (this.isPlaying = !this.isPlaying && !this.isOver && Symbol());
    this.refresh();
    while (mine && this.isPlaying === mine) {
      await this.step();
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
  }

  close() {
    [this.#isClosed, this.isPlaying] = [true, false];
    this.#queue.then(() => this.run.clear());
  }
}

export async function lab({ query, state, refresh }) {
  const mode = MODES.get(query.mode) ?? MODES.get("overwrite");
  const reset = () => {
    state.leave?.();
    const fresh = new Player(mode, refresh);
    Object.assign(state, { player: fresh, leave: () => fresh.close() });
  };
  if (state.player?.mode !== mode) reset();
  return live("lab", () => bench(state.player, () => (reset(), refresh())));
}

function bench(player, reset) {
  const { mode } = player;
  const spent = player.isOver && "true";
  return [
    heading("Blackboard Lab", [
      "Two agents write one key while a third holds a cached copy. Every step is a real call to this sidecar, in the scratch space ",
      h("code", SPACE),
      ".",
    ]),
    h(
      "div.controls",
      switcher(
        "How the agents write",
        [...MODES].map(([name, other]) => [other.title, here({ mode: name }), other === mode]),
      ),
      h(
        "div.line",
        h(
          "button.primary",
          { onclick: () => player.toggle(), "aria-disabled": spent },
          player.isPlaying ? "Pause" : "Run",
        ),
        h("button", { onclick: () => player.step(), "aria-disabled": spent }, "Step"),
        h("button", { onclick: reset }, "Reset"),
      ),
    ),
    player.error && problem(player.error),
    h("div.columns.even", h("div.stack", stage(player), verdict(player)), steps(player)),
  ];
}

function problem(error) {
  if (error.isPassing)
    return h(
      "p.callout.warn",
      { role: "alert" },
      "The last step had no reply, so Run or Step starts from the beginning.",
    );
  const hint =
    error.status === 403 &&
    ` The Lab needs a token for the space ${SPACE} and the agents ${Object.keys(AGENTS).join(", ")}.`;
  return h("p.callout.bad", { role: "alert" }, `${sentence(error.message)}.`, hint);
}

const items = (present, lost = []) =>
  h(
    "ul.items",
    present.map((item) => h("li", item)),
    lost.map((item) => h("li.lost", h("del", item), " lost")),
  );

function stage({ run, mode, outcomes }) {
  const last = mode.steps[outcomes.length - 1];
  const agent = ([name, role]) => {
    const copy = run.copies[name];
    return h(
      "div.actor",
      { key: name, class: name === last?.agent && "acting" },
      h("div.line", h("b", name), run.lock?.holder === name && badge("lock", "info")),
      h("p.muted", role),
      copy && [
        h("div.line", `version ${copy.version}`, copy.version !== run.entry.version && badge("stale", "warn")),
        items(copy.items),
      ],
    );
  };
  const { entry } = run;
  const shared = h(
    "div.shared",
    h(
      "div.line",
      h("b", "The board"),
      h("code", run.key),
      run.lock && badge(`locked by ${run.lock.holder}`, "info"),
      entry && h("span.aside", `version ${entry.version}`, entry.writer && ` by ${entry.writer}`),
    ),
    entry ? items(entry.items, run.lost) : h("p.muted", "Press Run or Step to write the first version."),
  );
  const latest = last && h("div.latest", { class: outcomes.at(-1).tone }, told(last, outcomes.at(-1)));
  const scene = h("div.scene", shared, Object.entries(AGENTS).map(agent));
  return card(mode.title, h("code", mode.code), h("div.padded", h("p", mode.idea), latest, scene));
}

const told = ({ agent, intent }, outcome) => [
  h("div.line", h("span", h("b", agent), ` ${intent}`), outcome?.label && badge(outcome.label, outcome.tone)),
  outcome && h("p.reply", outcome.text),
];

function steps({ mode, outcomes }) {
  const tone = (index) => (outcomes[index] ? outcomes[index].tone : index === outcomes.length ? "next" : "future");
  const item = (step, index) => h("li.step", { class: tone(index) }, told(step, outcomes[index]));
  return card(
    "Steps",
    h("span.aside", `${outcomes.length} of ${mode.steps.length}`),
    h("ol.steps", { "aria-live": "polite" }, mode.steps.map(item)),
  );
}

function verdict({ run, mode, outcomes }) {
  if (outcomes.length < mode.steps.length) return null;
  const tally = (label) => outcomes.filter((outcome) => outcome.label === label).length;
  const figure = (title, number, tone) => h("div", h("dt", title), h("dd", h("b", { class: tone }, String(number))));
  return h(
    "dl.totals.verdict",
    figure("Writes lost", run.lost.length, run.lost.length ? "bad" : "good"),
    figure("Writes refused", tally("refused")),
    figure("Stale reads acted on", tally("stale read"), tally("stale read") ? "bad" : "good"),
  );
}
