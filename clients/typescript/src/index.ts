export type { Agent, ReceivedMessage } from "./agent.js";
export type { Board, Condition } from "./board.js";
export { Client, type ClientOptions } from "./client.js";
export {
  AccessDenied,
  BudgetExceeded,
  Conflict,
  Deadlock,
  InvalidCall,
  Locked,
  OutriderError,
  Refused,
  TimeoutError,
  Unavailable,
} from "./errors.js";
export type { Approval, Escalation } from "./escalation.js";
export type { Hold } from "./hold.js";
export type { Lock, LockOptions } from "./lock.js";
export type * from "./models.js";
export type { Done, Handler, Step } from "./step.js";
export type { Task } from "./task.js";
