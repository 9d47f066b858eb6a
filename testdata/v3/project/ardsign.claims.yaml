# What this project claims: its keys, attestations and withdrawals. Commit it.
# ardsign attest, withdraw and rotate edit this file, and so may you.
version: 1
keys:
  - id: did:web:acme.example#XGxHsB-n20HIgO7rhVP3FLIthTNK5IxnJgUdLclAvms
    publicKey: MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEfm/BwMzFtejYEjo/c9lUIcu7n4qAdMR65FUxk327OIYPGrvtsXlzixQ4uroq715VDl2IMc1jfjAnH8ZTKXRbpw==
    until: 2027-01-07T06:14:18Z
  - id: did:web:acme.example#8Ogla4PPcWMUU364blAnr9W1BzsSO5y7A1z8rqp24Xw
    publicKey: MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAElHFLGh6c7WnHx58wRoyIgMq/Px9dQtwehEPeqM+RKi/sCKUqqGj+/sycHGYTP5sqR1NZ6XX7ciMIEjhcpF5bHA==
keysEdited: 2026-12-31T06:14:18.295Z
formerLogs:
  - acme.example/ard-log+61602e37+AbTNApCQngMy6gfi7DUWSWKbCmWjG8YoAQ3XNF29MTbg
all:
  edited:
    SOC2-Type2: 2026-12-31T06:14:16.48Z
  attestations:
    - type: SOC2-Type2
      uri: data:application/octet-stream;base64,bm90ZXMK
      digest: sha256:444e0fffbd825e9610ff5b199485707a0c895339ae80c15cc8a8aee41b106fda
      size: 6
      validUntil: "2099-06-30T23:59:59Z"
entries:
  urn:air:acme.example:maps:

  urn:air:acme.example:notes:
    withdrawn:
      - reason: compromised
        time: "2026-12-31T06:14:17Z"

  urn:air:acme.example:old:
    restored:
      - time: "2026-12-31T06:14:17Z"

  urn:air:acme.example:weather:
    edited:
      SBOM: 2026-12-31T06:14:16.814Z
    attestations:
      - type: SBOM
        uri: data:application/octet-stream;base64,e30K
        digest: sha256:ca3d163bab055381827226140568f3bef7eaac187cebd76878e0b63e9e442356
        size: 3
        for: sha256:dad6d72b588a76b4ab1f42eaef4ad76ac7b0492fe764471e6a95c2162eb3b970

