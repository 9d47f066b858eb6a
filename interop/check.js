// Verifies every signature in a manifest, by the formats' rules alone.
//
//     node check.js MANIFEST [DID-DOCUMENT]
//
// It prints the format of each, and fails at the first that does not hold. The
// key of a SPIFFE signature is read from its SVID; the chain is not judged.
import assert from "node:assert/strict";
import { createHash, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import canonicalize from "canonicalize";
import { base64url, calculateJwkThumbprint, decodeProtectedHeader, flattenedVerify, importJWK } from "jose";

const [manifest, didDocument] = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path, "utf8")));

const without = (object, ...names) => Object.fromEntries(Object.entries(object).filter(([name]) => !names.includes(name)));
const digest = (value) => "sha256:" + createHash("sha256").update(canonicalize(value)).digest("hex");

async function keyOf(signer, header) {
  if (signer.startsWith("spiffe://")) {
    const leaf = new X509Certificate(Buffer.from(header.x5c[0], "base64"));
    assert.equal(leaf.subjectAltName, "URI:" + signer);
    return leaf.publicKey;
  }
  assert.equal(didDocument.id, signer);
  assert.ok(didDocument.assertionMethod.includes(header.kid));
  const jwk = didDocument.verificationMethod.find((method) => method.id === header.kid).publicKeyJwk;
  assert.equal(header.kid, `${signer}#${await calculateJwkThumbprint(jwk)}`);
  return importJWK(jwk, "ES256");
}

async function verify(format, typ, signer, jws, signed) {
  const [encoded, detached, signature] = jws.split(".");
  const header = decodeProtectedHeader(jws);
  assert.equal(detached, "");
  assert.equal(header.typ, typ);
  const payload = base64url.encode(canonicalize(signed));
  await flattenedVerify({ protected: encoded, payload, signature }, await keyOf(signer, header), { algorithms: ["ES256", "ES384", "PS256"] });
  console.log(format);
}

function verifyObject(format, typ, object) {
  const signed = { ...without(object, "additionalSignatures"), signature: without(object.signature, "jws") };
  return verify(format, typ, object.signature.signer, object.signature.jws, signed);
}

function checkBinding(entry, trust) {
  for (const name of ["identifier", "type", "version", "digest"]) {
    assert.equal(trust.subject[name], entry[name]);
  }
  assert.equal(trust.extensions["io.github.ardsign.entry"].digest, digest(without(entry, "trustManifest", "trustManifests")));
}

for (const entry of manifest.entries) {
  if ("data" in entry) {
    assert.equal(entry.digest, digest(entry.data));
  }
  for (const trust of entry.trustManifests) {
    assert.equal(trust.signature.signer, trust.contributor);
    checkBinding(entry, trust);
    await verifyObject("ai-catalog", "ai-catalog-trust-manifest+jws", trust);
  }
  const trust = entry.trustManifest;
  checkBinding(entry, trust);
  await verify("ard", undefined, trust.identity, trust.signature, without(trust, "signature"));
}
await verifyObject("snapshot", "ai-catalog+jws", manifest);
