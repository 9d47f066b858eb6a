package audit

var ParseState = parseState

func (s *State) Marshal() ([]byte, error) { return s.marshal() }

func (a *Auditor) SetSeen(checkpoint []byte) { a.seen = checkpoint }
