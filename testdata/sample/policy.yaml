version: 1
rules:
  - name: claims-soc2
    description: The publisher's own word will do here. Name an assessor's DID to demand an audit.
    match:
      type: [application/mcp-server-card+json]
    require:
      attestations:
        - type: SOC2-Type2
          issuers: [publisher]
