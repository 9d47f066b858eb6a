// Verifies did:web:assessor.example's statement about acme.example as any JWT, and prints its report.
//
//     node verify-statement.js STATEMENT DID-DOCUMENT
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { importJWK, jwtVerify } from "jose";

const [statement, didText] = process.argv.slice(2).map((path) => readFileSync(path, "utf8"));
const didDocument = JSON.parse(didText);

function keyOf({ kid }) {
  assert.ok(didDocument.assertionMethod.includes(kid));
  return importJWK(didDocument.verificationMethod.find((method) => method.id === kid).publicKeyJwk, "ES256");
}

const { payload } = await jwtVerify(statement, keyOf, {
  algorithms: ["ES256"],
  typ: "vc+jwt",
  issuer: "did:web:assessor.example",
  subject: "did:web:acme.example",
  requiredClaims: ["exp"],
});
console.log(payload.credentialSubject.report.type, payload.credentialSubject.report.digest);
