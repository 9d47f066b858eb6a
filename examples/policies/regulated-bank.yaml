# yaml-language-server: $schema=../../policy/policy.schema.json
# MCP servers only, out of beta, in a logged release, with a SOC2 report that
# an assessor, and not the publisher, has signed for within a year.
version: 1
rules:
  - name: regulated
    match:
      type: [application/mcp-server-card+json]
    require:
      attestations:
        - type: SOC2-Type2
          issuers: [did:web:assessor.example]
          signedWithin: 365d
      snapshot: true
      logged: true
      cel: '!("beta" in entry.?tags.orValue([]))'
