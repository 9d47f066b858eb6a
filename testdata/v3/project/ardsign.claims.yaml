# What this project claims: its keys, attestations and withdrawals. Commit it.
# ardsign attest, withdraw and rotate edit this file, and so may you.
version: 1
keys:
  - id: did:web:acme.example#vf1maLC3VBIXIfhtvuuuCNjOJLASXhm5fhoDAKrp_uM
    publicKey: MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEIusQb2H43U6yYEqe4keWR9YKhKCqvzqzdhs2MOhlMfMCyVTAaYBo6HyjPK+sY2HjRi/Td08i+wOG1M4ptEH7rQ==
    until: 2027-01-07T05:53:01Z
  - id: did:web:acme.example#g7d6yqbJfWZnwXyVlxHWnezhjdqjAhWbgpy2eezU-cU
    publicKey: MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEMTa8MtirRaQOzozUizQIJmIz89V/fB+lfO+WDgJaZLZ+U+tji/8rNCSQDzmkNZJzwZomDv1QVK+ETZpwRKmY3g==
keysEdited: 2026-12-31T05:53:01.219Z
formerLogs:
  - acme.example/ard-log+f2b0c9c0+AViCOPpnuLxOgLz+DyOkZ3Mtf191u4QWg/xwQum7j1St
all:
  edited: 2026-12-31T05:52:59.395Z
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
        time: "2026-12-31T05:53:00Z"
  urn:air:acme.example:old:
    edited: 2026-12-31T05:53:02.396Z
    restored:
      - time: "2026-12-31T05:53:00Z"
  urn:air:acme.example:weather:
    edited: 2026-12-31T05:52:59.735Z
    attestations:
      - type: SBOM
        uri: data:application/octet-stream;base64,e30K
        digest: sha256:ca3d163bab055381827226140568f3bef7eaac187cebd76878e0b63e9e442356
        size: 3
        for: sha256:dad6d72b588a76b4ab1f42eaef4ad76ac7b0492fe764471e6a95c2162eb3b970
