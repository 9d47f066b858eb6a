// Signs a statement about acme.example by the format's rules alone, and prints it with its assessor's DID document.
import { createHash } from "node:crypto";
import { exportJWK, generateKeyPair, SignJWT } from "jose";

const id = "did:web:assessor.example";
const kid = id + "#key-1";
const { publicKey, privateKey } = await generateKeyPair("ES256");
const report = { type: "SOC2-Type2", digest: "sha256:" + createHash("sha256").update("report").digest("hex") };

const statement = await new SignJWT({
  "@context": ["https://www.w3.org/ns/credentials/v2"],
  type: ["VerifiableCredential", "AssessmentCredential"],
  issuer: { id, name: "Assessor" },
  validFrom: new Date().toISOString(),
  validUntil: new Date(Date.now() + 365 * 86400_000).toISOString(),
  credentialSubject: { id: "did:web:acme.example", report },
})
  .setProtectedHeader({ alg: "ES256", typ: "vc+jwt", cty: "vc", kid })
  .sign(privateKey);

const method = { id: kid, type: "JsonWebKey", controller: id, publicKeyJwk: await exportJWK(publicKey) };
console.log(JSON.stringify({ statement, didDocument: { id, verificationMethod: [method], assertionMethod: [kid] } }));
