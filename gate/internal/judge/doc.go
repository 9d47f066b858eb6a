// Package judge decides which entries may be connected to. Package gate is its
// public face.
//
// It first gathers evidence, which takes requests and grants nothing:
//
//	gather.go     finds a source's manifests, and the manifests of the publishers that it copies
//	walk.go       opens what is nested, and checks proofs and signatures, level by level
//	complete.go   fetches what the policy asks for, unless something else denies the entry
//	history.go    remembers snapshots, and reads the log
//	leaves.go     fetches only the leaves that no earlier process has read
//	succession.go asks the known logs about a new key
//	restart.go    reads the last good evidence of an earlier process
//	excerpt.go    adds what was remembered to a run that is recorded
//
// It then decides once, with no I/O. Each rule of the threat model has a home:
//
//	authority.go                authority only narrows down a tree
//	history.go, withdrawals.go  the newest snapshot wins, and carries its withdrawals
//	continuity.go               a new key needs the known log, and a new log the known key
//	copies.go                   a publisher's own site outranks any copy
//	check.go, versions.go       unknown never allows, and never hides a failure
//	grace.go                    grace only reuses earlier evidence
//	settings.go                 a published policy and lock count together, and only at their newest
//	assess.go                   the policy and the lock only narrow
//
// decide.go combines their checks. For a service, tracker.go keeps each source's
// evidence from one refresh to the next, and verdict.go joins the rulings on an identifier.
//
// docs/threat-model.md states the five rules. These are their cases.
//
// # Authority only narrows down a tree
//
// A nested manifest is fixed if it is inline or pinned by a digest. Any other is whatever its host serves at the
// moment.
//
//   - For a domain that was resolved, "snapshot: true" needs an unbroken chain from that domain's signed root. Each
//     manifest on the way is fixed, or is signed by the publisher or the host that its link names. It must not have
//     been signed for another link of the tree, nor a root for another URL than its own or a well-known path. So
//     nobody can list a stranger's signed manifest there, or strip a link's denied tag.
//   - A publisher's entries do not count below a manifest that its own leads to and that a partner controls. A
//     publisher controls what is fixed, and what is on its own site unless a partner's link is redirected off it.
//     Under its own name it also controls a subdomain, the folder that the root was served from, and a URL that its
//     snapshot there names.
//   - A log's time keeps an SVID's signature alive only if the leaf lies under the publisher's own host.
//
// # The newest snapshot wins, and carries its withdrawals
//
// A series is the snapshots of one publisher that name the same URL, or are served at the same place. Resolving a
// domain counts as serving at its ard.json, whatever the route, and so does a copy that names no URL. With neither
// a state nor a log, verify takes each manifest by itself.
//
//   - A domain and its www twin share their series, and a snapshot by either answers for both. An entry's signature,
//     its withdrawal and its log proof count only under its own publisher's name.
//   - A withdrawal counts under a snapshot by the identifier's own publisher. Only a newer snapshot of the same
//     series undoes it.
//   - A snapshot whose key is refused, that lacks a required proof or that is dated in the future is not remembered,
//     and undoes nothing. What it withdraws counts while it is served: below it, and everywhere if the publisher's
//     own site serves it.
//   - A place that has served a snapshot must go on serving one by the same publisher. Only the site's owner can
//     take that publisher's place.
//   - A proof covers only a snapshot's signed bytes, which anyone can sign again. So a new key must also be the one
//     in the evidence of the proof's leaf, which is fetched from the log and checked against its digest.
//
// # A publisher's own site outranks any copy
//
// The publisher's manifest is read whether or not it is a source, and must offer the release with the same artifact.
// Its own entry is the one that is used. If the publisher is no source, a copy that only adds to that entry, as with
// its lister's attestation, may meet the policy in its place. A publisher has no manifest only if every route says so.
//
// # Unknown never allows, and never hides a known failure
//
// A denial is an outage only if nothing that is known speaks against the entry. So a removal, a withdrawal or a
// removed key counts while the log is down or the state cannot be used.
//
//   - While an earlier route of a domain is down, a later route's manifest answers, unless it is the older. The result
//     is incomplete, so nothing is pruned, and that manifest does not take the domain's place in the state.
//   - A published policy or lock that does not verify or parse is an outage. No older version takes its place.
//   - In a relay, an entry that was allowed has grace while its source neither confirms nor contradicts it: its
//     manifest is down or older than one seen before, or its release or that release's successor cannot be checked
//     yet or is dated ahead of our clock. Once it is denied, only new evidence allows it again. A restart neither
//     ends a grace nor renews it.
//
// # A lock only narrows, except where it approves exact bytes
//
//   - No manifest's entry can stand for a URL or a command that the user typed.
//   - An approval protects a publisher with or without "www.". A first key, or a new one that its log does not vouch
//     for, is then denied under all its identifiers and on its snapshot, and pin needs --force for the new one.
//   - A domain is believed only about its own identifiers. Another publisher's needs --entry, and even then changes
//     no approved key without --force.
//   - Each readable copy in a lock is checked against its digest, so nobody can show a reviewer one card and have
//     another approved.
//   - Pruning keeps a publisher's keys and tool lists. A publisher that leaves the configuration is kept to its
//     approved releases, which are none.
//
// # The policy
//
//   - A deny, and a rule's requirements, hold under any spelling, and for a publisher's entries that name no
//     publisher. So does a label, where it denies or demands. A rule, an exception or a review lets an entry in only
//     under the written spelling.
//   - An exception, a label and a review match only on signed or approved members. An exception waives "require" alone.
//   - Of one issuer's verified trust manifests for a release, only the newest counts. An expired one displaces nothing.
//   - A card that cannot be read, or an address whose host cannot be told, fails every "endpoints" requirement and
//     trips every such deny.
//   - An attestation that cannot be read is neither present nor absent, so an expression must hold either way. An
//     expired one is absent. A stranger's is shown only to an expression that reads an attestation's issuer, or whose
//     rule names that issuer.
//   - Provenance is judged by the certificate, and never by the predicate, which the workflow writes itself. The
//     trusted root decides whether a log entry and an SCT are required.
package judge
