// Who is signed in. The browser keeps a session's token, never the key, and no cookie: so another site's request
// carries nothing.

const ITEM = "sandward.session";
const ROLES = {
  read: ["SERVICE", "OPERATOR", "ADMIN", "VIEWER"],
  audit: ["OPERATOR", "ADMIN", "VIEWER"],
  steer: ["SERVICE", "OPERATOR", "ADMIN"],
  work: ["SERVICE", "ADMIN"],
  decide: ["OPERATOR"],
  administer: ["ADMIN"],
};

/** @returns {(Session & {person: string}) | null} */
const stored = () => JSON.parse(localStorage.getItem(ITEM) ?? "null");

export const session = { current: stored(), whyEnded: "" };

/** @param {() => void} listener */
export const onSessionChange = (listener) => addEventListener("session", listener);

function reload() {
  const before = session.current?.token;
  session.current = stored();
  if (session.current?.token !== before) dispatchEvent(new Event("session"));
}
addEventListener("storage", reload);

/** @param {Session} granted @param {string} person */
export function signIn(granted, person) {
  localStorage.setItem(ITEM, JSON.stringify({ ...granted, person }));
  session.whyEnded = "";
  reload();
}

/** @param {string} person */
export const rename = (person) => session.current && signIn(session.current, person);

export function signOut(why = "") {
  localStorage.removeItem(ITEM);
  session.whyEnded = why;
  reload();
}

/** Only decides what is shown: the master decides what is done. @param {keyof typeof ROLES} permission */
export const may = (permission) =>
  ROLES[permission].some((role) => session.current?.key.roles.some((each) => each === `ROLE_${role}`));

export const person = () => session.current?.person ?? "";
