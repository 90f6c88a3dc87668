// Why something was stopped or decided, as escalations, the timeline and the workflow all show it.

import { h } from "../lib/dom.js";
import { count, duration, money } from "../lib/format.js";
import { badge, meter } from "./common.js";

const IN_SECONDS = ["max_time", "silence"];

export const route = (sender, recipient) => h("span.route", h("b", sender), recipient && [h("i", " → "), recipient]);

export function quotes(excerpts, endsRefused = false) {
  const quote = ({ sender, recipient, text }, index) => {
    const mark = endsRefused && index === excerpts.length - 1 && badge("refused", "bad");
    return h("li", h("div.line", route(sender, recipient), mark), h("p.said", text));
  };
  return h("ol.quotes", excerpts.map(quote));
}

export function limitReached(limit) {
  const format = limit.name.endsWith("_micros") ? money : IN_SECONDS.includes(limit.name) ? duration : count;
  const figures = ["used", "held", "requested"]
    .filter((name) => limit[name])
    .map((name) => `${format(limit[name])} ${name}`);
  const text = h(
    "span",
    h("code", limit.name.replace(/_micros$/, "")),
    ` is ${format(limit.value)}`,
    figures.map((figure) => ` · ${figure}`),
  );
  return h("div.limit", text, limit.used > 0 && meter(limit.used + limit.held, limit.value));
}

export function pattern({ count: times, period, similarity }) {
  const parts = [
    times && `seen ${times} times`,
    period > 1 && `${period} steps a round`,
    similarity > 0 && similarity < 1 && `similarity ${similarity}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

export function rulesTried(tried) {
  const outcome = (rule) =>
    rule.error ? badge("failed", "bad") : rule.matched ? badge("matched", "good") : badge("no match");
  const item = (rule) =>
    h(
      "li",
      h(
        "div",
        outcome(rule),
        h("b", rule.rule),
        rule.condition ? h("code", rule.condition) : h("span.muted", "always"),
      ),
      Object.entries(rule.values).map(([lookup, value]) =>
        h("p.value", h("code", lookup), " = ", h("code.seen", value)),
      ),
      rule.error && h("p.value", rule.error),
    );
  return h("ol.tried", tried.map(item));
}
