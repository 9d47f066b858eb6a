# Every command reads this with --config vendors.yaml. Paths are relative to this file.
sources:
  - acme.example
  - tiny.example
policy: policy.yaml
lock: ard.lock
# Approve MCP and A2A cards, and leave out the other documents that sites list.
cards: true

# The two vendors are made up, and are read from sites/. For real ones, remove these lines and that folder.
offline: true
map:
  - https://acme.example/=sites/acme
  - https://tiny.example/=sites/tiny
