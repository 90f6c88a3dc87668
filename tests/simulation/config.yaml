# Limits and deadlines are small, so that a short run meets them. Prices and times are exact in binary.
profiles:
  default: &default
    max_tokens: 3000
    max_turns: 14
    max_depth: 2
    max_descendants: 4
    max_sends_per_minute: 5
    expired_holds: charge
    ack_timeout: 3
    max_deliveries: 2
  frugal: {<<: *default, max_tokens: 900, max_tool_calls: 3, max_cost_micros: 1500, expired_holds: release}
prices:
  small: {input: 0.25, output: 1.5, cached: 0.125}
  large: {input: 2.5, output: 10, cached: 1.25}
space_budgets:
  default: {per: hour, max_tokens: 9000}
groups:
  everyone: [ann, bo, cy]
escalation:
  chain:
    - {arbiter: judge, timeout: 11, allowance: {tokens: 500}}
    - {timeout: 17}
  default: wait  # each run picks its own
  max_resumes: 3
breaker: {failures: 2, cooldown: 13}
limits: {history_versions: 3, mailbox_messages: 4, retry_window: 40}
x-step: &step {attempts: 2, backoff: 1.5, lease: 9, timeout: 14, queue_timeout: 23}
workflows:
  default:
    start: NEW
    limits: {steps: 6, visits: 2}
    stages:
      NEW:
        - {<<: *step, condition: "ctx.payload['n'] < 2", target: ann, attempts: 3, fallback: [bo, cy], next: READ}
        - {<<: *step, condition: "ctx.payload['n'] < 4", parallel: [ann, bo], fallback: [cy], next: READ}
        - {<<: *step, condition: "ctx.payload['n'] == 6", parallel: [ann, bo, cy], join: first, next: READ}
        - {<<: *step, condition: "ctx.payload['n'] == 7", parallel: [ann, bo, cy], join: 2, next: READ}
        - {<<: *step, condition: "ctx.payload['n'] == 8", target: cy, for_each: "ctx.payload['items']", into: results,
           max_parallel: 2, join: 2, next: READ}
        - {condition: "ctx.payload['n'] == 9", approval: "Go on?", next: [READ, COOLING], deadline: 19, default: COOLING}
        - {condition: "ctx.payload['n'] == 10", approval: "Sure?", next: [COOLING, DONE], deadline: 29}
        - {<<: *step, target: cy, for_each: "ctx.payload['items']", into: results, max_parallel: 2, next: READ}
      READ:
        - {condition: "ctx.payload['n'] == 0", escalate: true}
        - {condition: "ctx.payload['n'] % 2 == 1", goto: NEW}
        - {condition: "ctx.payload['a'] < 3", goto: DONE}
        - {<<: *step, condition: "ctx.payload['a'] < 5", target: bo, next: DONE}
      COOLING:
        - {delay: 7.5, goto: READ}
