"""The config that `outrider init` writes."""

STARTER_CONFIG = """\
# Every section is optional. `outrider check` validates this file, and a running sidecar reloads it when it changes.

# To try Outrider on agents that already work, start with `shadow`: it stops nothing, and
# `outrider report` shows what it would have stopped.
mode: enforce

# A task picks its limits with open_task(profile="coding"). A turn is one chat message, and null means no limit.
profiles:
  default:                      # a short exchange between a few agents
    max_tokens: 100_000
    max_turns: 20
    max_tool_calls: 50
    max_time: 15m

  support:                      # a person is waiting, so stop early
    max_tokens: 40_000
    max_turns: 12
    max_tool_calls: 15
    max_time: 5m

  coding:                       # edit, test, review: each model call sends the context again
    max_tokens: 2_000_000
    max_turns: 60
    max_tool_calls: 400
    max_time: 2h
    silence: 15m                # suspend it after this long with no call or heartbeat
    loops:
      polling_tools: [ci_status]    # these may repeat, until the deadline
      polling_deadline: 30m

  research:                     # a lead agent hands searches to child tasks, which spend from it
    max_tokens: 1_000_000
    max_turns: 100
    max_tool_calls: 300
    max_time: 1h
    max_depth: 2
    max_descendants: 30

# When a task loops or runs out, it is suspended with nothing lost. With no chain, it waits in
# `outrider escalations` for `outrider resolve`.
escalation:
  max_resumes: 3
  # chain:
  #   - {arbiter: judge, timeout: 2m}                 # an agent decides first,
  #   - {webhook: "${ONCALL_WEBHOOK}", timeout: 1h}   # and then a person
  # default: cancel

limits:
  retention: 30d                # how long a finished task and its trace are kept

# Prices for a million tokens. Well-known models have built-in prices in US dollars, which
# apply beside these only with built_in_prices.
# built_in_prices: true
# prices:
#   my-model-*: {input: 2.50, output: 10, cached: 1.25}

# A cap on all the tasks of a space together.
# space_budgets:
#   "*": {per: day, max_tokens: 50_000_000}

# A monthly cap for each customer, over the tasks that are opened with the label `customer`.
# label_budgets:
#   customer:
#     "*": {per: month, max_cost: 50}

# Who may talk to whom, as one-way pairs. By default anyone may.
# talk: [[planner, coder], [coder, qa], [qa, coder], [qa, planner]]

# Workers do the steps, and the first rule that matches decides who is next.
# workflows:
#   invoices:
#     stages:
#       RECEIVED:
#         - {condition: "ctx.payload.get('total', 0) > 10000", target: auditor, next: DONE}
#         - {target: bookkeeper, next: DONE}
"""
