package card

import "github.com/ardsign/ardsign/internal/base/limit"

// A Head counts a body that may be too large to keep. If Keep is set, it keeps
// the body, or one byte more of it than a card may have.
type Head struct {
	Keep  bool
	Size  int64
	Bytes []byte
}

func (h *Head) Write(p []byte) (int, error) {
	if room := limit.Card.Max + 1 - h.Size; h.Keep && room > 0 {
		h.Bytes = append(h.Bytes, p[:min(room, int64(len(p)))]...)
	}
	h.Size += int64(len(p))
	return len(p), nil
}
