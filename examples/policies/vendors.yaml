# yaml-language-server: $schema=../../policy/policy.schema.json
# Audited vendors whose servers stay on their own domains, with one rule on
# trial and one exception that ends by itself.
version: 1
rules:
  - name: own-hosts
    description: A vendor's server runs under the vendor's own domain.
    require:
      endpoints: [publisher]
    tools: {deny: ["delete_*"]}
  - name: audited
    require:
      attestations: [{type: SOC2-Type2}]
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
