package tlog

import "crypto/sha256"

// A Prefix holds the hashes of a log's first leaves. With [Reader.Consistent],
// it shows that leaves which were read earlier are still those of the log.
type Prefix [][sha256.Size]byte

// Append returns p with one more leaf. Like the built-in append, it may use p's spare room.
func (p Prefix) Append(leaf []byte) Prefix {
	return append(p, [sha256.Size]byte(hasher.HashLeaf(leaf)))
}

// Checkpoint returns the size and root of a log that holds just those leaves. It is not signed.
func (p Prefix) Checkpoint() Checkpoint {
	if len(p) == 0 {
		return Checkpoint{Root: hasher.EmptyRoot()}
	}
	hashes := make([][]byte, len(p))
	for i := range p {
		hashes[i] = p[i][:]
	}
	return Checkpoint{Size: uint64(len(p)), Root: subtreeRoot(hashes)}
}
