package state

// Copy returns a State that knows what st and its file know, and saves nothing.
func (st *State) Copy() (*State, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if err := st.load(); err != nil {
		return nil, err
	}
	copied := new(State)
	for _, marks := range st.byPublisher {
		for _, m := range marks {
			copied.put(*m)
		}
	}
	return copied, nil
}
