// Addresses: #/SPACE/VIEW/PART/PART?name=value, with every segment percent-encoded.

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
  const query = Object.fromEntries(new URLSearchParams(search.join("?")));
  return { space: space || "default", view: view || "tasks", parts, query };
}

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
