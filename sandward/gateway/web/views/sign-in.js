// Signing in, with an API key or a one-time link.

import { post } from "../api.js";
import { h, redraw } from "../dom.js";
import { session, signIn } from "../session.js";
import { code, field, form, notice, submit } from "../ui.js";

/** @type {View} */
export function signInView(_signal, signInCode) {
  let problem = session.whyEnded && `You were signed out: ${session.whyEnded}.`;

  /** @param {Promise<Session>} granting @param {string} person */
  async function enter(granting, person) {
    try {
      const granted = await granting;
      if (location.hash.startsWith("#/sign-in")) history.replaceState(null, "", "#/inbox");
      signIn(granted, person);
      dispatchEvent(new Event("hashchange"));
    } catch (error) {
      problem = `That didn't work: ${/** @type {Error} */ (error).message}.`;
    }
    redraw();
  }

  /** @param {FormData} data */
  function withKey(data) {
    const [token, person] = ["key", "person"].map((name) => String(data.get(name)).trim());
    if (/^[!-~]+$/.test(token)) return enter(post("sessions", {}, { token }), person);
    problem = "A key has no spaces, and only ASCII characters.";
  }

  if (signInCode) {
    history.replaceState(null, "", "#/sign-in");
    void enter(post("signInCodes:redeem", { signInCode }, { token: "" }), "");
  }
  return () =>
    form(
      "form.sign-in.card.stack",
      withKey,
      h("img", { src: "icon.svg", alt: "" }),
      h("h1", { tabindex: -1 }, "Sign in to Sandward"),
      problem && notice("bad", problem),
      field("API key", h("input", { name: "key", type: "password", required: true, autocomplete: "current-password" })),
      field(
        "Your name, for the audit log (optional)",
        h("input", { name: "person", maxlength: 128, autocomplete: "username" }),
      ),
      submit("Sign in", "", "primary"),
      h("p.muted", {}, "On the master's machine, ", code("sandward sign-in"), " prints a link that needs no key."),
    );
}
