# yaml-language-server: $schema=../../policy/policy.schema.json
# Any entry that its publisher has signed whole.
version: 1
rules:
  - name: verified
