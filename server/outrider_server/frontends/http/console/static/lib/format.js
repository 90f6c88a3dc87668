// Figures and times as text. The contract's 64-bit integers arrive as strings, and stay exact.

export const count = (value = 0) => (typeof value === "string" ? BigInt(value) : value).toLocaleString("en-US");

export const brief = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;

export const plural = (value, noun) => `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

/** Micro-units, in the currency of the config's `prices`. */
export function money(micros = 0) {
  const units = Number(micros) / 1e6;
  const digits = units === 0 ? 0 : units >= 10 ? 2 : units >= 0.0001 ? 4 : 6;
  return units.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** Money that is not all from the provider's own counts, or leaves out a model, says so. */
export function markedMoney(micros, estimatedTokens, unpricedTokens) {
  if (Number(unpricedTokens) && !Number(micros)) return "unpriced";
  const marks = [Number(estimatedTokens) && "estimated", Number(unpricedTokens) && "unpriced"].filter(Boolean);
  return money(micros) + (marks.length ? ` (partly ${marks.join(" and ")})` : "");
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
    .replace(/^(TASK_STATE|REASON)_/, "")
    .replaceAll("_", " ")
    .toLowerCase();

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export const named = (agent) => agent || "(no name)";

export const AMOUNTS = {
  tokens: { title: "Tokens", format: count },
  cost_micros: { title: "Cost", format: money },
  turns: { title: "Turns", format: count },
  tool_calls: { title: "Tool calls", format: count },
  time: { title: "Time", format: duration },
};
