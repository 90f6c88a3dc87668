/** What a call can throw. */
import type { Entry, Limit, Reason, Refusal, Wait } from "./models.js";

export class OutriderError extends Error {
  override name = this.constructor.name;
}

/** The call was malformed, and changed nothing. */
export class InvalidCall extends OutriderError {}

/** The token is missing, unknown or may not do this, or the sidecar's certificate is not trusted. */
export class AccessDenied extends OutriderError {}

/** No answer came before the deadline. The call may or may not have taken effect. */
export class Unavailable extends OutriderError {}

/** The task was still running when `result` stopped waiting. */
export class TimeoutError extends OutriderError {}

/** The rules said no. Branch on `reason`; `refusal` has every fact. */
export class Refused extends OutriderError {
  readonly reason: Reason;
  readonly limit: Limit | undefined;

  constructor(readonly refusal: Refusal) {
    super(refusal.message);
    this.reason = refusal.reason;
    this.limit = refusal.limit;
  }
}

/** The key is not at the version named. */
export class Conflict extends Refused {
  get current(): Entry | undefined {
    return this.refusal.current;
  }
}

/** Another acquisition holds the key, or (with the reason "lock_lost") the caller's own lease has lapsed. */
export class Locked extends Refused {
  get holder(): string | undefined {
    return this.refusal.lock?.holder;
  }
}

/** There is no room. With the reason "held", there may be once other calls settle. */
export class BudgetExceeded extends Refused {}

/** The wait could never end. */
export class Deadlock extends Refused {
  get cycle(): Wait[] {
    return this.refusal.cycle;
  }
}
