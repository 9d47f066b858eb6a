package limit

// UnreadAttestations bounds the attestations with unknown bytes that a CEL
// expression may see, since it is run with and without each, in every combination.
var UnreadAttestations = Count{"unread attestations per expression", 10}
