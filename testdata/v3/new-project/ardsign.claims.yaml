# What this project claims: its keys, attestations and withdrawals. Commit it.
# ardsign attest, withdraw and rotate edit this file, and so may you.
version: 1
keys:
  - id: did:web:acme.example#sMccQ3pz1RSQzWUucZmbUPf_l2xrWOp3mBxpiVOpLmw
    publicKey: MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE8BG2/XXu97o9wBUFVvU0X6KoN6bsnJwcT2jAks0IneEsVJ5r+Sp0+sBUn+6Hn1pWouxiaxsPGBP+Lz7m3/6bGA==
all:
entries:
  urn:air:acme.example:notes:

