# yaml-language-server: $schema=../../policy/policy.schema.json
# All that one publisher offers but for one server, and one server of another.
version: 1
rules:
  - name: acme
    match:
      publisher: [acme.example]
  - name: maps
    match:
      identifier: [urn:air:atlas.example:mcp:maps]
deny:
  - name: withdrawn
    match:
      identifier: [urn:air:acme.example:mcp:legacy]
