# The sidecar that opens a stored fixture runs with this. It has no workflows: tasks follow the ones in the store.
profiles:
  default: {max_turns: 50, max_sends_per_minute: 100, max_deliveries: 2, silence: 90d}
prices:
  my-model: {input: 2, output: 10, cached: 1}
space_budgets:
  "*": {per: day, max_tokens: 1_000_000}
label_budgets:
  customer:
    "*": {per: month, max_tokens: 100}
escalation:
  chain: [{arbiter: judge, timeout: 30d}]
  default: cancel
limits: {idle_task: 100d, retry_window: 30d}
