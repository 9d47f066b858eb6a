version: 1
rules:
  - name: vendors
    description: A server must run on its own vendor's domain.
    match: {publisher: [acme.example, tiny.example]}
    require: {endpoints: [publisher]}
  - name: signed
    description: Lists whom a demand for signatures would deny. Remove the mode to enforce it.
    mode: warn
    require: {snapshot: true}
