version: 1
readAs: {"urn:air:acme.example:server:shop": mcp}
rules:
  - name: vendors
    description: Every key that the first release lacked.
    require:
      endpoints: [publisher, "*.cloud.example"]
      signedWithin: 30d
    tools: {deny: ["delete_*"]}
  - name: built
    require:
      provenance: {issuer: "https://token.actions.githubusercontent.com", repository: "https://github.com/acme/weather", ref: "refs/tags/*"}
  - name: reviewed
    mode: warn
    require:
      tools: pinned
      attestations: [{type: SOC2-Type2, onlyDigests: ["sha256:0000000000000000000000000000000000000000000000000000000000000000"]}]
deny:
  - endpoints: ["*.evil.example"]
exceptions:
  - name: before-provenance
    match: {publisher: [acme.example]}
    waives: [built]
    until: 2027-03-31
    reason: Its workflow is being moved.
