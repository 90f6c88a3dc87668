import { ask } from "./api.js";

// The sidecar searches the archive 500 tasks at a time. Beyond this many calls, the reader asks for more.
const MOST_CALLS = 20;

/** Up to `most` tasks that `filter` matches, and the token of the next page, or false if there is none. */
export async function findTasks(filter, most, token) {
  const found = [];
  for (let calls = 0; calls < MOST_CALLS && found.length < most && token !== "0"; calls++) {
    const reply = await ask("ListTasks", { ...filter, page_token: token, page_size: most - found.length });
    found.push(...reply.tasks);
    token = reply.next_page_token;
  }
  return [found, token !== "0" && token];
}

export async function findAllTasks(filter) {
  const found = [];
  for (let token; token !== "0";) {
    const reply = await ask("ListTasks", { ...filter, page_token: token });
    found.push(...reply.tasks);
    token = reply.next_page_token;
  }
  return found;
}
