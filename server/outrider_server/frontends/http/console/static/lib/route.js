// Addresses: #/SPACE/VIEW/PART/PART?name=value, with every segment percent-encoded.

const NUMBER = /^\d{1,19}$/;
// The names of a query whose values go to the sidecar as numbers or enums, and what it would accept.
const SOUND = new Map([
  ...["after", "asked", "before", "older", "tree"].map((name) => [name, NUMBER]),
  ["offset", /^\d{1,9}$/],
  ["page", /^\d{1,19}(\.\d{1,19})*$/],
  ["state", /^(running|suspended|done|cancelled)$/i],
]);

export class NoSuchPage extends Error {
  message = "there is no such page";
}

export class BadAddress extends Error {
  constructor(field, value) {
    super(`this address is not valid: “${value}” cannot be its “${field}”`);
    this.field = field;
  }
}

export function requireSoundQuery(query) {
  for (const [name, value] of Object.entries(query))
    if (SOUND.get(name)?.test(value) === false) throw new BadAddress(name, value);
}

function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

export function current() {
  const [path, ...search] = location.hash.replace(/^#\/?/, "").split("?");
  const [space, view, ...parts] = path.split("/").map(decode);
  const query = Object.fromEntries([...new URLSearchParams(search.join("?"))].filter(([, value]) => value));
  // Alerts link to this, with no space. A space of that name is still at #/overview/tasks.
  if (path === "overview") return { space: "default", view: path, parts, query };
  return { space: space || "default", view: view || "tasks", parts, query };
}

/** Addresses with the same place are one page, with other filters or on another tab. */
export const placeOf = ({ space, view, parts }) => JSON.stringify([space, view, parts[0]]);

export function address(segments, query = {}, space = current().space) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${[space, ...segments].map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/** This page, with some of its query changed. */
export function here(changes) {
  const { view, parts, query } = current();
  return address([view, ...parts], { ...query, ...changes });
}

export function go(to) {
  location.hash = to;
}
