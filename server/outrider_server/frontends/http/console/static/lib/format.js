// Figures and times as text. The contract's 64-bit integers arrive as strings, and stay exact.

export const count = (value = 0) => (typeof value === "string" ? BigInt(value) : value).toLocaleString("en-US");

export const brief = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;

export const plural = (value, noun) => `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

export let currency = "";

export const setCurrency = (name) => (currency = name);

/** Millionths, as whole units with their currency. A small amount keeps the digits that tell it from nothing. */
export function money(micros = 0) {
  const units = Number(micros) / 1e6;
  const digits = units >= 1 ? 2 : units >= 0.001 ? 4 : 6;
  return `${units.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: digits })} ${currency}`;
}

export function duration(seconds) {
  if (seconds > 0 && seconds < 0.1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min`;
  if (whole < 86400) return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
  return `${Math.floor(whole / 86400)} d ${Math.floor((whole % 86400) / 3600)} h`;
}

const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const timeOfDay = new Intl.DateTimeFormat("en-US", TIME);
const dayAndTime = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric", ...TIME });

/** Local time, with the date unless that is today's. */
export function moment(at) {
  const date = new Date(at * 1000);
  return (date.toDateString() === new Date().toDateString() ? timeOfDay : dayAndTime).format(date);
}

/** "TASK_STATE_RUNNING" is "running", and "REASON_PING_PONG" is "ping pong". */
export const words = (name) =>
  name
    .replace(/^(TASK_STATE|MESSAGE_STATE|REASON)_/, "")
    .replaceAll("_", " ")
    .toLowerCase();

export const isFinished = (task) => ["done", "cancelled"].includes(words(task.state));

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** Without its middle, since ids that start alike often end differently. */
export const abridged = (text, most) =>
  text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text;

/** With its task, if that is given, since agents of many tasks may share a name. */
export const named = (agent, task) => (agent || "(no name)") + (task ? ` in ${task}` : "");

export const AMOUNTS = {
  tokens: { title: "Tokens", format: count },
  cost_micros: { title: "Cost", format: money },
  turns: { title: "Turns", format: count },
  tool_calls: { title: "Tool calls", format: count },
  time: { title: "Time", format: duration },
};
