// Boxes whose text is part of the address. A box shows what is applied, or else is marked until it is.

import { h, markIfUnapplied } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { current, go, here, placeOf } from "../lib/route.js";
import { Mistake } from "../lib/typed.js";

/** Its text is applied on Enter and on leaving it, by going to `addressFor(text)`. */
export function box(title, value, addressFor, properties = {}) {
  const place = placeOf(current());
  // A browser also reports a change when it removes the box, by which time the reader is on another page.
  const apply = (input) => place === placeOf(current()) && go(addressFor(input.value));
  const onsubmit = (event) => {
    event.preventDefault();
    apply(event.target.elements[0]);
  };
  const input = h("input", {
    value,
    autocomplete: "off",
    spellcheck: "false",
    "data-applied": true,
    oninput: (event) => markIfUnapplied(event.target),
    onchange: (event) => apply(event.target),
    ...properties,
  });
  return h(
    "form.box",
    { key: title, onsubmit },
    h("label", h("span", title), input),
    h("small", "Press Enter to apply"),
  );
}

/** A box for one name of this page's query. A new value starts again from the first page of results. */
export const queryBox = (title, name, value, placeholder) =>
  box(title, value, (text) => here({ [name]: text, page: "", offset: "", from: "" }), { placeholder });

export const timeBoxes = ({ since, until }) => [
  queryBox("Since", "since", since, "7d, or a date"),
  queryBox("Until", "until", until, "now"),
];

/** What `answer` gives, or else why the filters cannot be applied, so that the page keeps its boxes for mending them. */
export async function unlessMistaken(answer) {
  try {
    return await answer();
  } catch (error) {
    if (!(error instanceof Mistake || error.status === 400)) throw error;
    return h("div.padded", h("p.callout.bad", { role: "alert" }, `${sentence(error.message)}.`));
  }
}
