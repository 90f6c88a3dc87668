// The first page of a token that names its spaces only by patterns, and may not list them.

import { h, submitting } from "../lib/dom.js";
import { address, go } from "../lib/route.js";
import { session } from "../lib/session.js";
import { field } from "../parts/common.js";

export const chooseSpace = async () =>
  h(
    "form.sign-in.card",
    { onsubmit: submitting(({ space }) => go(address(["tasks"], {}, space.trim()))) },
    h("h1", "Choose a space"),
    session.token && h("p.muted", `This token’s spaces are ${session.token.spaces.join(", ")}.`),
    field("Its name", h("input", { name: "space", required: true, autofocus: true, autocapitalize: "none" })),
    h("button.primary", "Open"),
  );
