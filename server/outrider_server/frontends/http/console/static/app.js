// Shows the view that the address names, and keeps it up to date.
//
// A view is an async function from its page to elements. The page has the route, the caller's `grant`, `refresh`,
// and a `state` that lasts until the reader goes to another page.

import { call, token } from "./lib/api.js";
import { h, show } from "./lib/dom.js";
import { sentence } from "./lib/format.js";
import { address, current } from "./lib/route.js";
import { bar } from "./parts/bar.js";
import { empty } from "./parts/common.js";
import { board } from "./views/board.js";
import { escalations, listEscalations } from "./views/escalations.js";
import { lab } from "./views/lab.js";
import { signIn } from "./views/sign-in.js";
import { task } from "./views/task.js";
import { tasks } from "./views/tasks.js";

const VIEWS = new Map(Object.entries({ tasks, task, escalations, board, lab }));
// After an update the page rests this many times as long as that took, so a busy sidecar is asked less often.
const REST = { factor: 30, leastMs: 1000, mostMs: 10_000 };
const LOADING_AFTER_MS = 150;

const [header, notice, main] = ["bar", "notice", "view"].map((id) => document.getElementById(id));
let session = null;
let waiting = 0;
let place = null;
let shownAt = null;
let state = {};
let turn = 0;
let timer;

const refresh = () => update(false);

function changeToken(secret) {
  if (secret) token.set(secret);
  else token.forget();
  session = shownAt = null;
  return refresh();
}

/** Where to start, for a token that names its spaces and not the default one. */
function homeOf(grant) {
  if (!grant || grant.spaces.some((name) => name === "*" || name === "default")) return null;
  return grant.spaces.find((name) => !name.includes("*"));
}

async function render(page) {
  if (!VIEWS.has(page.view)) throw new Error("there is no such page");
  const counted = listEscalations(page, { page_size: 1 }).catch((error) => {
    if (error.status !== 403) throw error; // not every token may list them
  });
  const [content, open] = await Promise.all([VIEWS.get(page.view)(page), counted]);
  return { content, count: open?.total ?? 0 };
}

async function update(isRoutine) {
  clearTimeout(timer);
  const [mine, began, route] = [++turn, performance.now(), current()];
  const at = JSON.stringify([route.space, route.view, route.parts[0]]);
  if (at !== place) {
    state.leave?.();
    [place, state] = [at, {}];
    timer = setTimeout(() => present(null, h("p.loading", "Loading…")), LOADING_AFTER_MS);
  }
  let content, error, count;
  try {
    session ??= await call("session");
    const home = homeOf(session.token);
    if (home && !location.hash) return location.replace(address(["tasks"], {}, home));
    ({ content, count } = await render({ ...route, grant: session.token, state, refresh }));
  } catch (thrown) {
    error = thrown;
  }
  if (mine !== turn) return;
  clearTimeout(timer);
  const needsToken = error?.status === 401;
  if (needsToken) session = null;
  if (!error?.isPassing) waiting = count ?? 0;
  show(header, bar({ ...route, grant: session?.token, needsToken, waiting, isLive: !error?.isPassing, changeToken }));
  const isStale = error?.isPassing && shownAt === at;
  show(notice, isStale && h("p", `${sentence(error.message)}. This page may be out of date; trying again.`));
  if (needsToken) return present("sign in", signIn(changeToken));
  if (!error) present(at, content, isRoutine);
  else if (!isStale) present(`${at} failed`, problem(error), isRoutine);
  const rest = Math.min(Math.max(REST.factor * (performance.now() - began), REST.leastMs), REST.mostMs);
  timer = setTimeout(() => document.hidden || update(true), isRoutine && !error?.isPassing ? rest : REST.leastMs);
}

function problem(error) {
  let advice = h("a", { href: address(["tasks"]) }, "Back to the tasks");
  if (error.isPassing) advice = "Trying again.";
  if (error.status === 403 && session?.token) advice = `This token’s spaces are ${session.token.spaces.join(", ")}.`;
  return [h("h1", "Cannot show this page"), h("div.card", empty(`${sentence(error.message)}.`, advice))];
}

function present(at, content, isRoutine = false) {
  const hadFocus = main.contains(document.activeElement);
  if (at !== shownAt) {
    main.replaceChildren();
    scrollTo(0, 0);
  }
  show(main, content, isRoutine);
  shownAt = at;
  document.title = [main.querySelector("h1")?.textContent, "Outrider"].filter(Boolean).join(" · ");
  const first = main.querySelector("[autofocus]") ?? (hadFocus && main);
  if (first && !main.contains(document.activeElement)) first.focus({ preventScroll: true });
}

addEventListener("hashchange", refresh);
addEventListener("pagehide", () => state.leave?.());
document.addEventListener("visibilitychange", () => document.hidden || update(true));
refresh();
