# yaml-language-server: $schema=../../policy/policy.schema.json
# Vendors whose servers stay on their own domains, and whose SOC2 report our assessor
# has endorsed or we have read. One rule is on trial, and one exception ends by itself.
version: 1
reviews:
  - match: {publisher: [atlas.example]}
    type: SOC2-Type2
    until: 2027-06-30
    note: Ticket 4711
rules:
  - name: own-hosts
    description: A vendor's server runs under the vendor's own domain.
    require:
      endpoints: [publisher]
    tools: {deny: ["delete_*"]}
  - name: audited
    description: Send the vendor's report to the compliance team.
    require:
      attestations: [{type: SOC2-Type2, issuers: [reviewed, "did:web:assessor.example"]}]
  - name: fresh
    description: On trial. The report lists whom it would deny.
    mode: warn
    require:
      signedWithin: 30d
exceptions:
  - name: legacy-billing
    match: {identifier: ["urn:air:acme.example:mcp:billing"]}
    waives: [audited]
    until: 2027-03-31
    reason: Audit booked for February.
