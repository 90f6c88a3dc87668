// Shows the view that the address names, and keeps it up to date.
//
// A view is an async function from its page to elements. The page has the route, `refresh`, a `state` that lasts
// until the reader goes to another page, and in a space a promise of its `pauses`.

import { forgetDrafts } from "./decide/draft.js";
import { countWaiting } from "./decide/listing.js";
import { ask, call, token, watchOverdue } from "./lib/api.js";
import { h, redraw, show } from "./lib/dom.js";
import { sentence } from "./lib/format.js";
import { ACROSS_SPACES, home } from "./lib/pages.js";
import { BadAddress, NoSuchPage, current, here, placeOf, requireSoundQuery } from "./lib/route.js";
import { noteDeparture, returnToPosition } from "./lib/scrolling.js";
import { openSession, session } from "./lib/session.js";
import { bar } from "./parts/bar.js";
import { empty } from "./parts/common.js";
import { pauseBanners } from "./parts/pauses.js";
import { board } from "./views/board.js";
import { budgets } from "./views/budgets.js";
import { chooseSpace } from "./views/choose-space.js";
import { controls } from "./views/controls.js";
import { escalations } from "./views/escalations.js";
import { lab } from "./views/lab.js";
import { overview } from "./views/overview.js";
import { signIn } from "./views/sign-in.js";
import { spaces } from "./views/spaces.js";
import { task } from "./views/task.js";
import { tasks } from "./views/tasks.js";
import { usage } from "./views/usage.js";

const VIEWS = new Map(
  Object.entries({ overview, usage, spaces, tasks, task, escalations, budgets, board, controls, lab }),
).set("choose-space", chooseSpace);
// After an update the page rests this many times as long as that took, so a busy sidecar is asked less often.
const REST = { factor: 30, leastMs: 1000, mostMs: 10_000 };
const PULSE_MS = 2000;
const LOADING_AFTER_MS = 150;

const [header, notice, main] = ["bar", "notice", "view"].map((id) => document.getElementById(id));
// What the bar and the notice show. `lost` is the failure of the last update, if that may pass.
const frame = { needsToken: false, waiting: {}, lost: null, isOverdue: false, isStale: false };
let place = null;
let shownAt = null;
let shownHash = null;
let state = {};
let turn = 0;
let timer, pulse;

function refresh() {
  redraw();
  return update(false);
}

function changeToken(secret) {
  if (secret) token.set(secret);
  else signOut();
  shownAt = shownHash = null;
  return refresh();
}

function signOut() {
  token.forget();
  forgetDrafts();
}

function unlessForbidden(error) {
  if (error.status !== 403) throw error;
}

async function render(page) {
  const view = VIEWS.get(page.view);
  if (!view) throw new NoSuchPage();
  requireSoundQuery(page.query);
  // These must not wait for any one space, which may be the very thing that is stuck.
  if (page.view in ACROSS_SPACES || view === chooseSpace) return { content: await view(page) };
  const waits = ask("ListWaits", { space: page.space, page_size: 1 }).catch(unlessForbidden);
  const pauses = waits.then((reply) => reply?.pauses ?? []);
  const counted = countWaiting(page.space).catch(unlessForbidden);
  const [content, waiting, reply, standing] = await Promise.all([view({ ...page, pauses }), counted, waits, pauses]);
  const banners = page.view !== "lab" && [reply?.revision === "0" && unknown(page.space), pauseBanners(page, standing)];
  return { content: [banners, content], waiting };
}

const unknown = (space) =>
  space !== "default" &&
  h("p.callout.warn", { key: "unknown" }, `There is no space “${space}”, until something is written to it.`);

async function update(isRoutine) {
  clearTimeout(timer);
  clearInterval(pulse);
  const [mine, began, route, hash] = [++turn, performance.now(), current(), location.hash];
  const at = placeOf(route);
  if (at !== place) {
    state.leave?.();
    [place, state] = [at, {}];
    timer = setTimeout(() => present(null, h("p.loading", "Loading…")), LOADING_AFTER_MS);
  }
  let content, error, waiting;
  try {
    if (!isRoutine || frame.lost || frame.needsToken || session.token === undefined) await openSession();
    if (mine === turn && !hash.replace(/^#\/?/, "")) return location.replace(home());
    ({ content, waiting } = await render({ ...route, state, refresh }));
  } catch (thrown) {
    error = thrown;
  }
  if (mine !== turn) return;
  clearTimeout(timer);
  frame.needsToken = error?.status === 401;
  frame.lost = error?.isPassing ? error : null;
  // What was shown for another address would pass for the answer to this one.
  frame.isStale = frame.lost && shownHash === hash;
  if (!frame.lost) frame.waiting = waiting ?? {};
  showFrame();
  if (frame.needsToken) return present("sign in", signIn(changeToken));
  if (!error) present(at, content, isRoutine, hash);
  else if (!frame.isStale) present(`${at} failed`, problem(error), isRoutine);
  const ms = Math.min(Math.max(REST.factor * (performance.now() - began), REST.leastMs), REST.mostMs);
  rest(isRoutine && !frame.lost ? ms : REST.leastMs);
}

/** A long rest is broken by a call that costs next to nothing, so that "Live" is never long out of date. */
function rest(ms) {
  pulse = setInterval(() => call("session").catch(() => update(true)), PULSE_MS);
  timer = setTimeout(() => (document.hidden ? clearInterval(pulse) : update(true)), ms);
}

function showFrame() {
  const { lost, isOverdue, isStale, needsToken } = frame;
  show(header, bar({ ...current(), ...frame, changeToken }));
  const cause = isStale ? sentence(lost.message) : isOverdue && !lost && !needsToken && "The sidecar is not answering";
  show(notice, cause && h("p", `${cause}. This page may be out of date; trying again.`));
}

function problem(error) {
  let advice = h("a", { href: home(current().space) }, "Back to the first page");
  if (error instanceof BadAddress) advice = h("a", { href: here({ [error.field]: "" }) }, "Open the page without it");
  if (error.isPassing) advice = "Trying again.";
  if (error.status === 403 && session.token)
    advice = [`This token’s spaces are ${session.token.spaces.join(", ")}. `, advice];
  return [h("h1", "Cannot show this page"), h("div.card", empty(`${sentence(error.message)}.`, advice))];
}

/** `hash` is given with the content that its address asks for. */
function present(at, content, isRoutine = false, hash = null) {
  const hadFocus = main.contains(document.activeElement);
  if (at !== shownAt) {
    main.replaceChildren();
    scrollTo(0, 0);
  }
  const alreadyAsking = main.querySelector("[autofocus]");
  show(main, content, isRoutine);
  [shownAt, shownHash] = [at, hash];
  if (hash !== null) returnToPosition();
  document.title = [main.querySelector("h1")?.textContent, "Outrider"].filter(Boolean).join(" · ");
  const asking = main.querySelector("[autofocus]");
  if (asking && asking !== alreadyAsking) asking.focus();
  else if (hadFocus && !main.contains(document.activeElement)) main.focus({ preventScroll: true });
}

watchOverdue((isOverdue) => {
  frame.isOverdue = isOverdue;
  showFrame();
});
addEventListener("hashchange", () => {
  noteDeparture();
  refresh();
});
addEventListener("pagehide", () => state.leave?.());
document.addEventListener("visibilitychange", () => document.hidden || update(true));
refresh();
