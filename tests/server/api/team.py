import hashlib


def secret(name):
    return f"{name}-0123456789abcdef"


TOKENS = f"""
tokens:
  - {{name: boss, secret_env: BOSS_TOKEN, role: supervisor, spaces: ["*"]}}
  - {{name: coder, secret: {secret("coder")}, role: agent, spaces: [team-*], agents: [coder], profiles: [small]}}
  - {{name: anyone, secret: {secret("anyone")}, role: agent, spaces: [team-*], agents: "*"}}
  - {{name: scraper, secret: {secret("scraper")}, role: monitor, spaces: ["*"]}}
  - name: judge
    sha256: {hashlib.sha256(secret("judge").encode()).hexdigest()}
    role: arbiter
    spaces: [team-*]
    agents: [judge, other_judge]
"""

CONFIG = """
profiles:
  small: {max_tokens: 100}
  lax: {mode: shadow}
escalation:
  chain: [{arbiter: judge, allowance: {tokens: 50, turns: 2}}]
stages:
  NEW: [{target: coder, next: DONE}]
"""
