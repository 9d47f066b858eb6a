version: 1
rules:
  - name: audited-mcp
    match:
      type: [application/mcp-server-card+json]
    require:
      attestations:
        - type: SOC2-Type2
