import { token } from "../lib/api.js";
import { h, submitting } from "../lib/dom.js";

export function signIn(changeToken) {
  const input = { name: "token", type: "password", required: true, autofocus: true, autocomplete: "current-password" };
  return h(
    "form.sign-in.card",
    { onsubmit: submitting((fields) => changeToken(fields.token.trim())) },
    h("h1", "Sign in"),
    h("p.muted", "This sidecar needs a token from its tokens file. It is kept in this tab until you close it."),
    h(
      "label.field",
      h("span", "Token"),
      h("input", { ...input, pattern: "[ -~]+", title: "A token is printable ASCII." }),
    ),
    token.get() &&
      h("p.callout.bad", { role: "alert" }, "The sidecar does not know that token. It may have been revoked."),
    h("button.primary", "Sign in"),
  );
}
