version: 1
labels:
  - {match: {publisher: [acme.example]}, labels: [phi]}
reviews:
  - {match: {publisher: [acme.example]}, type: HIPAA, until: 2027-06-30, note: Ticket 4711}
rules:
  - name: audited
    match: {label: [phi]}
    require:
      attestations: [{type: HIPAA, issuers: [reviewed]}]
    tools: {pin: false}
access:
  - name: finance
    callers: {groups: [finance]}
    match: {publisher: [acme.example]}
    tools: {deny: ["delete_*"]}
